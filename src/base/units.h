/* Numbers, sizes and times as people write them. Sizes are bytes, times nanoseconds. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Decimal digits and nothing else, within the bounds. */
bool parse_number(const char *text, int64_t least, int64_t most, int64_t *number);

/* `what` names the option or key, for the message. */
bool parse_count(const char *what, const char *text, int least, int most, int *count, Error *error);
bool parse_size(const char *what, const char *text, int64_t *bytes, Error *error);
bool parse_time(const char *what, const char *text, int64_t *span, Error *error);

void text_add_size(Text *text, int64_t bytes); /* 518 MiB, 21.2 GiB */
void text_add_time(Text *text, int64_t span);  /* 45s, 2h14m */
