/* The host's own processors. */
#pragma once

#include "base/base.h"

/* Clock ticks of all of them since boot. */
typedef struct {
    int64_t busy, total;
} ProcessorTime;

bool processor_time_read(ProcessorTime *time);
