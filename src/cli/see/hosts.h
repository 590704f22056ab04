/* `ls --hosts`. */
#pragma once

#include "cli/command.h"

/* Asks each host for the columns of `table`, and prints them. Returns the exit status. */
int list_hosts(const Arguments *arguments, const Table *table);
