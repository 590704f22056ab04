/* What the caller's environment says of the GPUs that it was given. */
#pragma once

#include "model/mask.h"

typedef struct {
    RuntimeSettings runtime;
    const char *lease; /* the ID of the enclosing lease, which may have ended; or NULL */
    const char *lease_gpus, *lease_uuids;
    const char *scheduler; /* "Slurm", inside one of its jobs */
    int granted_count;     /* how many GPUs the scheduler says it gave, or UNKNOWN */
    bool grant_is_shared;  /* it gave parts of GPUs, and the other parts to other jobs */
    bool whole_nodes;      /* as the configuration has it */
} Environment;

/* The vendor reads its runtime's variables itself. */
Environment environment_read(RuntimeSettings runtime);
