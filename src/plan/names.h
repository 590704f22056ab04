/* Which GPUs a list such as `-g 0,2-3` means on this machine. */
#pragma once

#include "base/error.h"
#include "model/gpu_name.h"
#include "model/snapshot.h"

/* In the list's order. `runtime_view` is what the runtime calls 0, 1, ... in the caller's
 * environment. */
bool names_resolve(const char *what, const char *list, const Snapshot *snapshot,
                   const GpuList *runtime_view, GpuList *gpus, Error *error);

/* The same where order does not matter, and a GPU may be named twice. */
bool names_resolve_set(const char *what, const char *list, const Snapshot *snapshot,
                       const GpuList *runtime_view, GpuSet *gpus, Error *error);

/* Passes over entries that name nothing here: one configuration may serve many machines. */
GpuSet names_find(const char *list, const Snapshot *snapshot);

/* The GPUs, and the instances of those that are partitioned. */
GpuSet with_instances(const Snapshot *snapshot, GpuSet gpus);

/* As they are listed: a card with instances gives way to them, and none comes twice. */
GpuList cards_as_instances(const Snapshot *snapshot, const GpuList *named);
