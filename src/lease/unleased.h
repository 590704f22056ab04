/* Root's samples of the use that has no lease. See docs/formats.md. */
#pragma once

#include "lease/usage.h"

typedef struct {
    uid_t uid; /* or NO_USER */
    const char *gpu;
    int64_t since; /* when the first of that user's processes there started, in milliseconds since
                      1970; or 0 */
} UnleasedUse;

/* Adds a sample, which stands for the time since the one before. */
bool unleased_add(const Config *config, const UnleasedUse *uses, size_t count, Error *error);

/* Calls the query's `on_sum`, with only `unleased` set. `sampled` gets a flag for each period. */
void unleased_read(const char *state_dir, const UsageQuery *query, bool *sampled);
