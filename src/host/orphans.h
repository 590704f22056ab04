/* The processes that hold a dead process's GPU memory. The driver lists only the dead one. */
#pragma once

#include "host/process.h"

/* Whether `process` was forked from the dead `owner` and still maps its card, /dev/nvidia<minor>.
 * The caller rules out processes that the driver lists themselves. */
bool orphan_of(const ProcessList *all, const Process *process, pid_t owner, int minor);
