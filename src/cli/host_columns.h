/* A command's columns, filled from another host's JSON. */
#pragma once

#include "cli/table.h"

typedef struct {
    const char *host;
    const json_t *object; /* untrusted; NULL for a host that has no rows */
    const char *state;    /* of such a host */
} HostRow;

/* The same table with a column for the host before the others. `columns` is room for them. */
Table host_table(const Table *local, Column columns[MOST_COLUMNS]);
