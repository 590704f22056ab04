/* The machine as a decision sees it. Nothing in this folder reads anything but its arguments. */
#pragma once

#include "model/gpu_process.h"

typedef struct {
    const Snapshot *snapshot;
    const GpuProcess *processes;
    int process_count;
    const Lease *const *leases; /* live leases and waiters */
    size_t lease_count;
    const char (*stalled)[LEASE_ID_SIZE]; /* IDs of waiters that did not take their turn */
    size_t stalled_count;
    int64_t now;

    GpuSet excluded;
    int64_t patience;
    int64_t idle_memory;
    int64_t max_reserve;
    int64_t max_idle;      /* 0 for no limit */
    int max_gpus_per_user; /* 0 for no limit */

    bool tests_cards; /* a card that has failed, but answers, may be had */
    bool assume_idle; /* judge by the records alone: the snapshot's readings are old */
} PlanInput;
