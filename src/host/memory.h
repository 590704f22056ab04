/* The host's own memory. */
#pragma once

#include "base/base.h"
#include <sys/types.h>

typedef struct {
    int64_t total, available; /* bytes */
} HostMemory;

bool host_memory_read(HostMemory *memory);

/* How much more the process can have before the host, or one of its cgroups, runs out; or UNKNOWN.
 * `by_cgroup` tells which. */
int64_t memory_room_of(pid_t pid, bool *by_cgroup);

/* How many processes the kernel has killed for want of memory since boot; or UNKNOWN. */
int64_t host_oom_kills(void);
