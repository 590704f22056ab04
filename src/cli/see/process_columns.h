/* The columns of `ps`. */
#pragma once

#include "cli/table.h"
#include "observe/named_processes.h"

typedef struct {
    const Snapshot *snapshot;
    const NamedProcess *entry;
    int cuda_index;
} ProcessRow;

extern const Column process_columns[];
