/* The columns of `usage`. */
#pragma once

#include "cli/table.h"
#include "lease/usage.h"

typedef struct {
    char name[64]; /* of the user, the GPU or the day */
    UseSum sum;
    int64_t most_held; /* of any row, for the bars */
} UsageRow;

/* The first is "user", which `--by` replaces. */
extern const Column usage_columns[];
void fill_usage_gpu(const void *row, Cell *cell);

/* Each leaves the cell empty for UNKNOWN. */
void cell_hours(Cell *cell, int64_t milliseconds);
void cell_energy(Cell *cell, int64_t joules);
