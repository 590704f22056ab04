/* What the runtime calls a GPU inside another process. */
#pragma once

#include "observe/named_processes.h"

/* The runtime's devices with no mask, under each order. Zero it; each is learnt when first needed.
 */
typedef struct {
    bool asked[2];
    GpuList unmasked[2];
} Numberings;

/* By the variables that the process started with. UNKNOWN if those cannot be read, or if it has
 * plainly changed them since. */
int runtime_number_inside(const Session *session, Numberings *numberings,
                          const NamedProcess *entry);
