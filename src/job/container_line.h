/* Reading a container runtime's command line, as far as GPUs and the lease depend on it. */
#pragma once

#include "base/error.h"

typedef enum {
    RUNTIME_DOCKER,
    RUNTIME_PODMAN,
    RUNTIME_APPTAINER,
    RUNTIME_SINGULARITY,
    RUNTIME_ENROOT
} Runtime;

typedef struct {
    Runtime runtime;
    char *const *words;
    int subcommand; /* where the runtime's own options end */
    int verb;       /* where "run" or its like is */
    bool sets_cpus, sets_capabilities;
} ContainerLine;

/* Refuses what would outlive the lease, or choose GPUs a second time. */
bool container_line_read(ContainerLine *line, char *const *words, Error *error);
