/* Keeping a job's CPUs and memory near its cards. */
#pragma once

#include "base/error.h"
#include "model/snapshot.h"

/* Narrows this process's CPUs, and prefers the cards' NUMA nodes for its memory. False, with the
 * reason, if that left it as it was. */
bool bind_near(const Snapshot *snapshot, const GpuList *gpus, Error *error);

/* The positions in the list of the GPUs that are beside any of this process's CPUs. */
GpuSet gpus_near_caller(const Snapshot *snapshot, const GpuList *gpus);

enum { CPU_LIST_SIZE = 32768 /* enough for any set of CPUs */ };

/* This process's CPUs, as "0-3,8". */
void text_add_own_cpus(Text *text);
