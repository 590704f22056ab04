/* The columns of `ps`. */
#pragma once

#include "cli/table.h"
#include "diagnose/roster.h"

typedef struct {
    const Snapshot *snapshot;
    const RosterEntry *entry;
    int cuda_index;
} ProcessRow;

extern const Column process_columns[];
