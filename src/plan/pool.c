#include "plan/pool.h"

/* Whether the mask was written for a lease on another machine, and forwarded by mpirun or ssh. */
static bool mask_is_foreign(const Environment *environment, const Snapshot *snapshot)
{
    const char *mask = environment->runtime.mask, *uuids = environment->lease_uuids;
    if (!mask || !uuids || !environment->lease_gpus || environment->scheduler)
        return false;
    /* A card that does not answer could be the lease's. */
    for (int gpu = 0; gpu < snapshot->gpu_count; gpu++)
        if (snapshot->gpus[gpu].response != RESPONSE_OK)
            return false;
    return (same(mask, uuids) || same(mask, environment->lease_gpus)) &&
           !snapshot_find_uuids(snapshot, uuids);
}

const Lease *enclosing_lease(const PlanInput *input, const Environment *environment, uid_t uid)
{
    const Lease *lease = leases_find(input->leases, input->lease_count, environment->lease, uid);
    return lease && lease->state != LEASE_WAITING && !lease_is_away(lease) &&
                   lease_obeys(lease, uid)
               ? lease
               : NULL;
}

/* Where a cgroup confines a job, all that it sees is its grant, and there may be no mask. */
static bool sees_only_grant(const Environment *environment, const Snapshot *snapshot)
{
    int visible = 0;
    for (int gpu = 0; gpu < snapshot->gpu_count; gpu++)
        visible +=
            snapshot->gpus[gpu].response != RESPONSE_DENIED && !snapshot->gpus[gpu].partitioned;
    return visible == environment->granted_count;
}

bool pool_find(const PlanInput *input, const Environment *environment, const MaskReading *reading,
               uid_t uid, bool ignore_mask, Pool *pool, Error *error)
{
    const Snapshot *snapshot = input->snapshot;
    *pool = (Pool){.gpus = list_from_set(snapshot_all(snapshot)),
                   .environment = environment,
                   .reading = *reading};
    if (ignore_mask && environment->scheduler && environment->runtime.mask)
        return fail(error, ERROR_USAGE,
                    "--ignore-mask is refused inside a %s job; ask %s for the GPUs that you need",
                    environment->scheduler, environment->scheduler);
    bool masked =
        environment->runtime.mask && !ignore_mask && !mask_is_foreign(environment, snapshot);
    if (masked) {
        pool->source = POOL_MASK;
        pool->gpus = reading->gpus;
    } else if (environment->scheduler && !ignore_mask && !environment->whole_nodes &&
               !sees_only_grant(environment, snapshot)) {
        pool->gpus.count = 0;
    }
    if (environment->scheduler)
        pool->source = POOL_SCHEDULER;

    const Lease *lease = enclosing_lease(input, environment, uid);
    if (!lease)
        return true;
    /* A mask may narrow the lease. A lease that was exported into a job never widens its grant. */
    GpuSet outer = list_to_set(&pool->gpus), common = outer & lease->gpus;
    bool is_inside = outer && outer == common;
    if (!is_inside && environment->scheduler)
        return true;
    if (!is_inside)
        pool->gpus = list_from_set(common ? common : lease->gpus);
    pool->narrowed = masked && common && common != lease->gpus;
    pool->source = POOL_LEASE;
    pool->lease = lease;
    return true;
}

static bool comes_from_mask(const Pool *pool)
{
    return (pool->source == POOL_MASK || pool->source == POOL_SCHEDULER) &&
           pool->environment->runtime.mask;
}

void text_add_pool(Text *text, const Pool *pool, const Snapshot *snapshot)
{
    const Environment *environment = pool->environment;
    const Terms *terms = snapshot->terms;
    char masks[512];
    Text said = TEXT(masks);
    text_add_masks(&said, &environment->runtime, terms);
    if (pool->source == POOL_MACHINE)
        text_add(text, "this machine has ");
    else if (pool->narrowed)
        text_add(text, "within %s the enclosing lease %s gives ", masks, pool->lease->id);
    else if (pool->source == POOL_LEASE)
        text_add(text, "the enclosing lease %s gives ", pool->lease->id);
    else if (pool->source == POOL_MASK)
        text_add(text, "%s allows ", masks);
    else if (environment->runtime.mask)
        text_add(text, "this %s job's %s allows ", environment->scheduler, masks);
    else
        text_add(text, "this %s job, which has no %s, was granted ", environment->scheduler,
                 terms->mask_variable);
    if (pool->gpus.count == 0) {
        text_add(text, "no GPU");
    } else {
        text_add(text, "only ");
        text_add_gpus(text, snapshot, list_to_set(&pool->gpus));
    }
    if (comes_from_mask(pool) && pool->reading.fault != MASK_WHOLE)
        text_add(text, " (%s)", pool->reading.why);
    else if ((comes_from_mask(pool) || pool->narrowed) && pool->reading.renumbered)
        text_add(text, " (the mask has %s's numbers, which are not %s's here)", terms->runtime,
                 terms->monitor);
}

void text_add_pool_way_out(Text *text, const Pool *pool, const Snapshot *snapshot)
{
    static const char *const ways[] = {
        [POOL_MACHINE] = "see 'gpuset ls'",
        [POOL_MASK] = "unset it, or add --ignore-mask",
        [POOL_LEASE] = "ask for more in the outer request, or run this outside it",
        [POOL_SCHEDULER] = "ask the scheduler for the GPUs, and run this in the step that has them",
    };
    if (comes_from_mask(pool) && pool->reading.fault == MASK_BAD_ORDER)
        text_add(text, "mend or unset %s", snapshot->terms->order_variable);
    else if (pool->source == POOL_SCHEDULER && !pool->environment->runtime.mask &&
             pool->gpus.count == 0)
        text_add(text,
                 "%s; or, where jobs get whole nodes, add --ignore-mask or set whole_nodes in "
                 "gpuset.conf",
                 ways[POOL_SCHEDULER]);
    else
        text_add(text, "%s", pool->narrowed ? "widen the mask" : ways[pool->source]);
}
