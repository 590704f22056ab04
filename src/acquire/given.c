#include "acquire/given.h"
#include "acquire/recall.h"
#include "base/files.h"
#include "plan/candidates.h"

#include <stdio.h>

const Lease *given_lease(const Machine *machine)
{
    World world = machine_world(machine);
    return enclosing_lease(&world, &machine->surroundings, machine->identity.uid);
}

static bool is_within(const char *mask, const char *outer)
{
    if (!*mask)
        return false;
    for (char entry[UUID_SIZE]; text_next_entry(&mask, entry, sizeof entry);)
        if (!text_has_word(outer, entry))
            return false;
    return !*mask;
}

bool given_settle(Machine *machine, const Launcher *launcher, Error *error)
{
    static char node_mask[GPU_LIST_SIZE];
    Surroundings *surroundings = &machine->surroundings;
    if (surroundings->lease && !machine_read_leases(machine, SCAN_FRONT, error))
        return false;
    if (surroundings->scheduler && !given_lease(machine) &&
        launcher_node_mask(launcher, node_mask, sizeof node_mask) &&
        (!surroundings->mask || !is_within(surroundings->mask, node_mask)))
        surroundings->mask = node_mask;
    return true;
}

static bool pick(const Machine *machine, const Pool *pool, const Request *request, GpuList *gpus,
                 Error *error)
{
    Request all = *request;
    if (!all.count && !all.devices)
        all.count = COUNT_ALL;
    World world = machine_world(machine);
    world.max_gpus_per_user = 0;
    Candidates candidates;
    if (!candidates_find(&world, pool, &all, &candidates, error))
        return false;
    *gpus = candidates.gpus;
    gpus->count = candidates.count;
    return true;
}

/* A scheduler's step may have a cgroup of its own, in which the same number is another card. */
static bool numbers_alike(const Machine *machine, const Lease *lease)
{
    char path[32], ours[2048], theirs[sizeof ours];
    snprintf(path, sizeof path, "/proc/%d/cgroup", (int)lease->pid);
    return !machine->surroundings.scheduler ||
           (read_small_file("/proc/self/cgroup", ours, sizeof ours) > 0 &&
            read_small_file(path, theirs, sizeof theirs) > 0 && same(ours, theirs));
}

bool given_recall(Machine *machine, const Request *request, Given *given)
{
    const Surroundings *surroundings = &machine->surroundings;
    const Lease *lease = given_lease(machine);
    const char *mask = surroundings->mask, *order = surroundings->order;
    if (!lease || !mask || !order || !same(order, "PCI_BUS_ID") || request->model ||
        request->memory || request->min_capability || request->ids != IDS_AUTO ||
        request->ignore_mask || !numbers_alike(machine, lease))
        return false;
    Grant whole;
    Pool pool = {.source = POOL_LEASE, .lease = lease, .surroundings = surroundings};
    if (!grant_recall(&whole, machine->snapshot, lease) ||
        !grant_find_mask(&whole, mask, &pool.gpus))
        return false;
    given->view = pool.reading.gpus = pool.gpus;
    given->leased = lease->count;
    /* Only the driver's whole snapshot can put a refusal in the right words. */
    Error ignored;
    GpuList picked;
    if (!pick(machine, &pool, request, &picked, &ignored))
        return false;
    grant_select(&given->grant, &whole, &picked);
    return true;
}

bool given_find(Machine *machine, const Request *request, Given *given, Error *error)
{
    MaskReading reading;
    Pool pool;
    GpuList picked;
    if (!machine_read_driver(machine, EVERY_GPU, 0, error) ||
        !machine_read_mask(machine, true, &reading, error))
        return false;
    World world = machine_world(machine);
    if (!pool_find(&world, &machine->surroundings, &reading, machine->identity.uid,
                   request->ignore_mask, &pool, error) ||
        !pick(machine, &pool, request, &picked, error))
        return false;
    given->view = reading.gpus;
    given->leased = pool.lease ? pool.lease->count : 0;
    given->grant.held = NOTHING_HELD;
    COPY(given->grant.id, pool.lease ? pool.lease->id : "");
    return grant_describe(&given->grant, machine, &picked, request->ids, error);
}
