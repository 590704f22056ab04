/* Numbers, sizes and times as people write them. Sizes are bytes, times nanoseconds. */
#pragma once

#include "model/error.h"
#include "model/text.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define FOREVER INT64_MAX

/* Decimal digits and nothing else, within the bounds. */
bool parse_number(const char *text, int64_t least, int64_t most, int64_t *number);

/* `what` names the option or key, for the message. */
bool parse_count(const char *what, const char *text, int least, int most, int *count, Error *error);
bool parse_size(const char *what, const char *text, int64_t *bytes, Error *error);
bool parse_time(const char *what, const char *text, int64_t *span, Error *error);

void text_add_size(Text *text, int64_t bytes); /* 518 MiB, 21.2 GiB */
void text_add_time(Text *text, int64_t span);  /* 45s, 2h14m */

/* Time since boot. All users read the same value, and setting the date does not move it. */
int64_t clock_now(void);

/* What the caller's time namespace adds to the kernel's times since boot. */
int64_t clock_namespace_offset(void);

/* A time of clock_now() as seconds since 1970. */
int64_t clock_to_epoch(int64_t moment);

void clock_sleep(int64_t span);

/* The wait until `deadline`, for poll(): rounded up, and -1 for FOREVER. */
int clock_milliseconds_until(int64_t deadline);
