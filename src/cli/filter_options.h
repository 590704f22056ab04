/* The options by which `ps` and `kill` select. */
#pragma once

#include "cli/command.h"
#include "diagnose/process_filter.h"

// clang-format off
#define OPTIONS_OF_FILTER \
    {"user", 0, "NAME", "only this user's"}, \
    {"unleased", 0, NULL, "only those that have no lease for their GPU"}, \
    {"idle", 0, "TIME", "only those of leases that have run no kernel for this long"}
// clang-format on

static inline bool filter_from_arguments(const Arguments *arguments, ProcessFilter *filter,
                                         Error *error)
{
    return process_filter_parse(argument(arguments, "user"), argument(arguments, "unleased"),
                                argument(arguments, "idle"), filter, error);
}
