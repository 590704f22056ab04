/* The time, in nanoseconds. */
#pragma once

#include "base/base.h"

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define FOREVER INT64_MAX

/* Time since boot. All users read the same value, and setting the date does not move it. */
int64_t clock_now(void);

/* What the caller's time namespace adds to the kernel's times since boot. */
int64_t clock_namespace_offset(void);

/* A time of clock_now() as seconds since 1970. */
int64_t clock_to_epoch(int64_t moment);
/* The same in milliseconds, as the history and the files of use have it. */
int64_t clock_to_epoch_ms(int64_t moment);
int64_t clock_epoch_ms(void);

void clock_sleep(int64_t span);

/* The wait until `deadline`, for poll(): rounded up, and -1 for FOREVER. */
int clock_milliseconds_until(int64_t deadline);
