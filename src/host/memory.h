/* The host's own memory. */
#pragma once

#include "base/base.h"

typedef struct {
    int64_t total, available; /* bytes */
} HostMemory;

bool host_memory_read(HostMemory *memory);
