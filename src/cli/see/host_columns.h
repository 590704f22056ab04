/* The columns of `ls`, filled from another host's JSON, in which any value may be of any type. */
#pragma once

#include "cli/table.h"

typedef struct {
    const char *host;
    const json_t *gpu; /* NULL for a host that gave no list */
    const char *state; /* what to show then */
} HostRow;

/* A table with the host first, and then the columns of `local`. It points into `columns`. */
Table host_table(const Table *local, Column columns[MOST_COLUMNS]);
