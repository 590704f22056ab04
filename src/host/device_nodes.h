/* Which device nodes a process has. */
#pragma once

#include "host/process.h"

/* Whether it maps the node under /dev whose name is `stem` and this number: 1, 0 or UNKNOWN. For
 * the number UNKNOWN, any node that begins so will do, and so will `or_path`. */
int process_maps_node(const Process *process, const char *stem, int number, const char *or_path);

/* Whether it has a file open whose path holds `text`. */
bool process_has_open(pid_t pid, const char *text);
