/* --user, --unleased and --idle, as `ps` and `kill` select by them. */
#pragma once

#include "observe/named_processes.h"

typedef struct {
    uid_t user; /* or NO_USER */
    bool unleased;
    int64_t idle; /* the least time; or UNKNOWN */
} ProcessFilter;

/* Each text may be NULL. */
bool process_filter_parse(const char *user, bool unleased, const char *idle, ProcessFilter *filter,
                          Error *error);

/* Idleness is known only after store_read_use. */
bool filter_passes_lease(const ProcessFilter *filter, const Lease *lease);
bool filter_passes_process(const ProcessFilter *filter, const NamedProcess *entry);
