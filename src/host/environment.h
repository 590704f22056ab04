/* What the caller's environment says of the GPUs that it was given. */
#pragma once

#include "base/base.h"

typedef struct {
    const char *mask;  /* CUDA_VISIBLE_DEVICES; each of these is NULL if unset */
    const char *order; /* CUDA_DEVICE_ORDER */
    const char *lease; /* the ID of the enclosing lease, which may have ended */
    const char *lease_gpus, *lease_uuids;
    const char *scheduler; /* "Slurm", inside one of its jobs */
    int granted_count;     /* how many GPUs the scheduler says it gave, or UNKNOWN */
    bool private_mps;      /* an MPS daemon is named, and numbers the GPUs its own way */
    bool mps;              /* that, or the machine's default daemon runs */
} Environment;

void environment_read(Environment *environment);
