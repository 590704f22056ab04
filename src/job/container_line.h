/* Reading a container runtime's command line, as far as GPUs and the lease depend on it. */
#pragma once

#include "vendor/vendor.h"

typedef struct {
    const Vendor *vendor;
    ContainerTool tool;
    char *const *words;
    int subcommand; /* where the runtime's own options end */
    int verb;       /* where "run" or its like is */
    bool sets_cpus, chooses_libraries;
} ContainerLine;

/* Refuses what would outlive the lease, or choose GPUs a second time. */
bool container_line_read(ContainerLine *line, const Vendor *vendor, char *const *words,
                         Error *error);
