/* Reading the machine for `top` again and again, without ever waiting for the driver. */
#pragma once

#include "cli/see/top/view.h"

typedef struct {
    Session *session;
    const char *devices; /* the argument of -g, or NULL */
    int64_t interval;    /* 0 to keep to a small share of a core */

    GpuSet gpus;
    int64_t due;       /* of the next reading */
    int64_t asked_at;  /* 0 unless an answer is awaited */
    int64_t allowance; /* with that answer */
    int64_t spent;     /* processor time up to the last reading */
    int64_t cost;      /* of a reading, smoothed */
    unsigned answers;
} Sampler;

/* What to poll for the driver's answer, or -1. */
int sampler_socket(const Sampler *sampler);

/* Does what is due. Fails only before the first answer: later trouble is shown in the view. */
bool sampler_step(Sampler *sampler, bool answered, View *view, Error *error);
