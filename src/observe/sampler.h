/* Reading the machine again and again, without ever waiting for the driver. */
#pragma once

#include "observe/session.h"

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
    char trouble[MESSAGE_SIZE]; /* of the driver or the state folder; empty for none */
} Sampler;

/* What to poll for the driver's answer, or -1. */
int sampler_socket(const Sampler *sampler);

typedef enum {
    SAMPLE_NONE,
    SAMPLE_LEASES, /* only they were read anew, since the driver is silent */
    SAMPLE_ALL,
    SAMPLE_FAILED, /* only before the first answer: after it, there is `trouble` */
} Sample;

/* Does what is due. `answered` if the socket is readable. */
Sample sampler_step(Sampler *sampler, bool answered, Error *error);
