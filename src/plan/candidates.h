/* The GPUs that could ever meet a request, or the reason that none can. */
#pragma once

#include "model/request.h"
#include "plan/pool.h"

typedef struct {
    GpuList gpus; /* in the order that the job gets them */
    int count;    /* how many of them it needs */
} Candidates;

bool candidates_find(const PlanInput *input, const Pool *pool, const Request *request,
                     Candidates *candidates, Error *error);

/* For a message: the free GPUs that an inherited mask hides, after "; ". Nothing if none. */
void text_add_hidden(Text *text, const PlanInput *input, const Pool *pool);
