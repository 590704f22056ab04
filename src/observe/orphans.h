/* The processes that hold a dead process's GPU memory. The driver lists only the dead one. */
#pragma once

#include "host/process.h"

/* If `process` was forked from a process that is gone, and still maps /dev/nvidia<minor>: the
 * eldest of its forked family, which may be itself. Else NULL. The caller rules out families that
 * have a context of their own. */
const Process *orphan_eldest(const ProcessList *all, const Process *process, pid_t owner,
                             int minor);

/* Whether it has a GPU's node open and maps none, as programs that only read NVML do. */
bool process_is_monitor(const Process *process);
