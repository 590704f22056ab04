#include "plan/cards.h"
#include "base/units.h"

/* Old drivers count up to about 500 MiB of their own as used. */
#define DRIVER_RESERVE (384 * MIB)

const char *gpu_fault(const World *world, int gpu)
{
    const Gpu *card = &world->snapshot->gpus[gpu];
    if (card->health == HEALTH_LOST)
        return "lost: it has fallen off the bus or needs a reset";
    if (card->health == HEALTH_DENIED)
        return "denied to this user or job";
    if (card->health == HEALTH_FAULTY)
        return "faulty: the driver reports errors";
    if (gpus_have(world->excluded, gpu))
        return "excluded by the administrator";
    if (card->mode == MODE_PROHIBITED)
        return "in prohibited compute mode";
    return card->partitioned ? "split into MIG instances" : NULL;
}

int64_t card_capacity(const World *world, int at)
{
    const Snapshot *snapshot = world->snapshot;
    const Gpu *gpu = &snapshot->gpus[at];
    /* An old driver's own share shows only while nothing else is on the card. */
    bool is_bare = gpu->used_includes_driver && gpu->lists_processes &&
                   gpu->memory_used <= DRIVER_RESERVE + world->idle_memory;
    for (int i = 0; is_bare && i < snapshot->process_count; i++)
        is_bare = snapshot->processes[i].gpu != at;
    return is_bare ? gpu->memory_free : gpu_capacity(gpu);
}

bool process_is_under(const GpuProcess *process, const Lease *lease)
{
    return process->lease &&
           (lease_is(process->lease, lease) || lease_encloses(lease, process->lease));
}

static int64_t memory_under(const Snapshot *snapshot, int gpu, const Lease *lease)
{
    int64_t used = 0;
    for (int i = 0; i < snapshot->process_count; i++) {
        const GpuProcess *process = &snapshot->processes[i];
        if (process->gpu == gpu && process->memory != UNKNOWN && process_is_under(process, lease))
            used += process->memory;
    }
    return used;
}

void card_add_lease(Card *card, const Lease *lease, bool shared, int64_t used)
{
    card->user = card->user == NO_USER || card->user == lease->uid ? lease->uid : SEVERAL_USERS;
    if (!shared) {
        *(lease->kind == LEASE_RESERVATION ? &card->reservation : &card->holder) = lease;
        return;
    }
    if (card->sharers++ == 0)
        card->sharer = lease;
    if (card->room != UNKNOWN && lease->memory > used)
        card->room = larger(card->room - (lease->memory - used), 0);
}

static bool is_around(const Lease *lease, const Lease *viewer)
{
    return viewer && lease_encloses(lease, viewer);
}

/* A nested lease counts for itself only among its siblings, or once its parents have ended. */
static bool is_covered(const World *world, const Lease *lease, const Lease *viewer)
{
    for (size_t i = 0; lease->parents[0] && i < world->lease_count; i++)
        if (lease_encloses(world->leases[i], lease) && !is_around(world->leases[i], viewer))
            return true;
    return false;
}

static bool are_siblings(const Lease *lease, const Lease *viewer)
{
    char parent[LEASE_ID_SIZE];
    text_copy(parent, (size_t)smaller((int64_t)strcspn(viewer->parents, ",") + 1, sizeof parent),
              viewer->parents);
    return text_has_word(lease->parents, parent);
}

static void add_lease(const World *world, const Lease *lease, const Lease *viewer, Card *cards)
{
    if (lease->waiting || (viewer && lease_is(lease, viewer)) || is_around(lease, viewer) ||
        is_covered(world, lease, viewer))
        return;
    bool sibling = viewer && are_siblings(lease, viewer);
    bool shared = lease->share || (lease->inside_shared && !sibling);
    if (viewer && shared && !sibling) {
        /* Its neighbours were agreed to when the lease around the viewer was granted. */
        bool agreed = viewer->parents[0] &&
                      (viewer->inside_shared || (lease->named && lease->uid == viewer->uid));
        if (agreed || (lease->kind == LEASE_RESERVATION && lease->uid == viewer->uid &&
                       viewer->kind != LEASE_RESERVATION))
            return;
    }
    FOR_EACH_GPU (gpu, lease->gpus) {
        bool books = shared && lease->memory > 0 && !world->assume_idle;
        card_add_lease(&cards[gpu], lease, shared,
                       books ? memory_under(world->snapshot, gpu, lease) : 0);
    }
}

static bool is_in_the_way(const GpuProcess *process, const Gpu *gpu, const Lease *viewer)
{
    if (!viewer)
        return true;
    /* A job that divides its lease must not wait for its own context to go. */
    bool own = process->is_caller || (viewer->parents[0] && process->is_callers_ancestor &&
                                      gpu->mode != MODE_EXCLUSIVE_PROCESS);
    return !own && !viewer->inside_shared;
}

static void add_processes(const World *world, int at, const Lease *viewer, Card *card)
{
    const Snapshot *snapshot = world->snapshot;
    const Gpu *gpu = &snapshot->gpus[at];
    int64_t explained = gpu->used_includes_driver ? DRIVER_RESERVE : 0;
    bool accountable = gpu->memory_used != UNKNOWN && !(viewer && viewer->inside_shared);
    bool has_work = false;
    for (int i = 0; i < snapshot->process_count; i++) {
        const GpuProcess *process = &snapshot->processes[i];
        if (process->gpu != at)
            continue;
        accountable &= process->memory != UNKNOWN;
        explained += process->memory;
        card->desktop |= process->role == ROLE_DESKTOP;
        if (process->role == ROLE_DESKTOP && process->memory != UNKNOWN && card->ceiling != UNKNOWN)
            card->ceiling = larger(card->ceiling - process->memory, 0);
        has_work |= process->role == ROLE_WORK;
        const Lease *lease = process->lease;
        bool leased = lease && gpus_have(lease->gpus, at) && !is_around(lease, viewer);
        if (process->role == ROLE_WORK && !leased && is_in_the_way(process, gpu, viewer) &&
            card->strangers++ == 0)
            card->stranger = process;
    }
    card->unexplained = accountable && gpu->memory_used - explained > world->idle_memory;
    if (accountable && !has_work && !card->unexplained)
        card->ceiling = gpu->memory_free;
}

void cards_assess(const World *world, const Lease *viewer, Card *cards)
{
    for (int at = 0; at < world->snapshot->gpu_count; at++) {
        const Gpu *gpu = &world->snapshot->gpus[at];
        cards[at] = (Card){.fault = gpu_fault(world, at),
                           .user = NO_USER,
                           .room = world->assume_idle ? gpu_capacity(gpu) : gpu->memory_free,
                           .ceiling = gpu_capacity(gpu)};
        if (!world->assume_idle)
            add_processes(world, at, viewer, &cards[at]);
    }
    for (size_t i = 0; i < world->lease_count; i++)
        add_lease(world, world->leases[i], viewer, cards);
}

CardState card_state(const Card *card)
{
    if (card->fault)
        return STATE_UNAVAILABLE;
    if (card->holder || card->reservation)
        return STATE_LEASED;
    if (card->sharers)
        return STATE_SHARED;
    return card->strangers || card->unexplained ? STATE_BUSY : STATE_FREE;
}

const char *card_state_name(CardState state)
{
    static const char *const names[] = {"free", "leased", "shared", "busy", "unavailable"};
    return names[state];
}

GpuSet cards_in_state(const Card *cards, int count, CardState state)
{
    GpuSet found = 0;
    for (int gpu = 0; gpu < count; gpu++)
        if (card_state(&cards[gpu]) == state)
            found |= gpu_bit(gpu);
    return found;
}

bool card_admits(const Card *card, const Gpu *gpu, const Lease *request)
{
    if (card->fault || (card->reservation && (card->reservation->uid != request->uid ||
                                              request->kind == LEASE_RESERVATION)))
        return false;
    bool unleased = !card->holder && !card->sharers;
    if (request->adopts)
        return request->share ? !card->holder : unleased;
    if (request->memory > 0 && card->room < request->memory)
        return false;
    if (!request->share || gpu->mode == MODE_EXCLUSIVE_PROCESS)
        return unleased && !card->strangers && !card->unexplained;
    if (request->per_gpu && card->sharers >= request->per_gpu)
        return false;
    return !card->holder || (request->named && card->holder->uid == request->uid);
}
