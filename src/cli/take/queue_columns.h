/* The columns of the two tables of `queue`. */
#pragma once

#include "cli/table.h"
#include "plan/queue.h"

typedef struct {
    const PlanInput *input;
    const Lease *lease;
    const Decision *decision; /* NULL for a lease */
    int reason_width;
} QueueRow;

extern const Column queue_columns[];

/* One of the two tables. It has those columns of `list`, the argument of -o, that apply to it.
 * `columns` is room for its declaration. */
bool queue_table(Table *table, Column columns[MOST_COLUMNS], bool of_waiters, const char *list,
                 Error *error);
