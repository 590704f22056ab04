/* The GPUs that the caller may choose from. */
#pragma once

#include "base/error.h"
#include "host/environment.h"
#include "model/mask.h"
#include "plan/input.h"

typedef enum { POOL_MACHINE, POOL_MASK, POOL_LEASE, POOL_SCHEDULER } PoolSource;

typedef struct {
    PoolSource source;
    GpuList gpus;
    const Lease *lease; /* for POOL_LEASE */
    bool narrowed;      /* the mask hides some of that lease */
    const Environment *environment;
    MaskReading reading; /* of the inherited mask */
} Pool;

/* The live lease that GPUSET_LEASE names, if `uid` may divide it; or NULL. */
const Lease *enclosing_lease(const PlanInput *input, const Environment *environment, uid_t uid);

bool pool_find(const PlanInput *input, const Environment *environment, const MaskReading *reading,
               uid_t uid, bool ignore_mask, Pool *pool, Error *error);

/* Such as "this machine has only GPUs 0,1". */
void text_add_pool(Text *text, const Pool *pool, const Snapshot *snapshot);

/* How to get a wider one. */
void text_add_pool_way_out(Text *text, const Pool *pool, const Snapshot *snapshot);
