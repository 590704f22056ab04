/* The processes that hold a dead process's GPU memory. The driver lists only the dead one. */
#pragma once

#include "vendor/vendor.h"

/* If `process` was forked from a process that is gone, and still maps that card's node: the
 * eldest of its forked family, which may be itself. Else NULL. The caller rules out families that
 * have a context of their own. */
const Process *orphan_eldest(const Vendor *vendor, const ProcessList *all, const Process *process,
                             pid_t owner, int minor);
