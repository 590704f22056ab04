/* The machine as the calling process sees it. Once CUDA has started, the environment no longer
 * says which GPUs that is, and only CUDA does. */
#pragma once

#include "acquire/grant.h"

/* It points into itself, so it must stay where it was opened. */
typedef struct {
    Session session;
    bool started;
    GpuList cuda; /* what a started CUDA calls 0, 1, ... */
} ProcessView;

/* Learns whether CUDA has started and, if so, narrows the session's pool to what it sees. The
 * driver must have been read. */
bool view_follow_cuda(ProcessView *view, Error *error);

/* Adds to a refusal that CUDA's view is final, where it is narrower than the machine. */
void view_explain(const ProcessView *view, Error *error);
