/* Making the other cards vanish for this process and all that it starts, without privileges. */
#pragma once

#include "base/error.h"
#include "model/snapshot.h"

/* After a failure some may be hidden and some not, so nothing must be started. */
bool hide_others(const Snapshot *snapshot, GpuSet kept, Error *error);
