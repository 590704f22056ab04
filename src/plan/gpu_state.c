#include "plan/gpu_state.h"

const char *gpu_fault(const PlanInput *input, int at)
{
    const Gpu *gpu = &input->snapshot->gpus[at];
    if (gpu->health == HEALTH_LOST)
        return "lost: it has fallen off the bus or needs a reset";
    if (gpu->health == HEALTH_DENIED)
        return "denied to this user or job";
    if (gpu->health == HEALTH_FAULTY)
        return "faulty: the driver reports errors";
    if (gpus_have(input->excluded, at))
        return "excluded by the administrator";
    if (gpu->mode == MODE_PROHIBITED)
        return "in prohibited compute mode";
    return gpu->partitioned ? input->snapshot->terms->partitioned : NULL;
}

int64_t gpu_capacity_for_jobs(const PlanInput *input, int at)
{
    const Snapshot *snapshot = input->snapshot;
    const Gpu *gpu = &snapshot->gpus[at];
    /* An old driver's own share shows only while nothing else is on the card. */
    bool is_bare = gpu->driver_reserve && gpu->lists_processes &&
                   gpu->memory_used <= gpu->driver_reserve + input->idle_memory;
    for (int i = 0; is_bare && i < input->process_count; i++)
        is_bare = input->processes[i].gpu != at;
    return is_bare ? gpu->memory_free : gpu_capacity(gpu);
}

static int64_t memory_under(const PlanInput *input, int gpu, const Lease *lease)
{
    int64_t used = 0;
    for (int i = 0; i < input->process_count; i++) {
        const GpuProcess *process = &input->processes[i];
        if (process->gpu == gpu && process->memory != UNKNOWN && process_is_under(process, lease))
            used += process->memory;
    }
    return used;
}

void gpu_state_add_lease(GpuState *state, const Lease *lease, bool shared, int64_t used)
{
    state->user = state->user == NO_USER || state->user == lease->uid ? lease->uid : SEVERAL_USERS;
    if (!shared) {
        *(lease->kind == LEASE_RESERVATION ? &state->reservation : &state->holder) = lease;
        return;
    }
    if (state->sharers++ == 0)
        state->sharer = lease;
    if (state->room != UNKNOWN && lease->memory > used)
        state->room = larger(state->room - (lease->memory - used), 0);
}

static bool is_around(const Lease *lease, const Lease *viewer)
{
    return viewer && lease_encloses(lease, viewer);
}

/* A nested lease counts for itself only among its siblings, or once its parents have ended. */
static bool is_covered(const PlanInput *input, const Lease *lease, const Lease *viewer)
{
    for (size_t i = 0; lease->parents[0] && i < input->lease_count; i++)
        if (lease_encloses(input->leases[i], lease) && !is_around(input->leases[i], viewer))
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

static void add_lease(const PlanInput *input, const Lease *lease, const Lease *viewer,
                      GpuState *states)
{
    if (lease->state == LEASE_WAITING || (viewer && lease_is(lease, viewer)) ||
        is_around(lease, viewer) || is_covered(input, lease, viewer))
        return;
    bool sibling = viewer && are_siblings(lease, viewer);
    bool shared = lease->share || (lease->inside_shared && !sibling);
    if (viewer && shared && !sibling) {
        /* A nested request is not kept off a card by the sharers that its parent already sits
         * beside. Nor does a shared reservation book memory against its own user's jobs. */
        bool agreed = viewer->parents[0] &&
                      (viewer->inside_shared || (lease->named && lease->uid == viewer->uid));
        if (agreed || (lease->kind == LEASE_RESERVATION && lease->uid == viewer->uid &&
                       viewer->kind != LEASE_RESERVATION))
            return;
    }
    FOR_EACH_GPU (gpu, lease->gpus) {
        bool books = shared && lease->memory > 0 && !input->assume_idle;
        gpu_state_add_lease(&states[gpu], lease, shared,
                            books ? memory_under(input, gpu, lease) : 0);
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

static void add_processes(const PlanInput *input, int at, const Lease *viewer, GpuState *state)
{
    const Snapshot *snapshot = input->snapshot;
    const Gpu *gpu = &snapshot->gpus[at];
    int64_t explained = gpu->driver_reserve;
    bool accountable = gpu->memory_used != UNKNOWN && !(viewer && viewer->inside_shared);
    bool has_work = false;
    for (int i = 0; i < input->process_count; i++) {
        const GpuProcess *process = &input->processes[i];
        if (process->gpu != at)
            continue;
        accountable &= process->memory != UNKNOWN;
        explained += process->memory;
        state->desktop |= process->role == ROLE_DESKTOP;
        if (process->role == ROLE_DESKTOP && process->memory != UNKNOWN &&
            state->ceiling != UNKNOWN)
            state->ceiling = larger(state->ceiling - process->memory, 0);
        has_work |= process->role == ROLE_WORK;
        const Lease *lease = process->lease;
        bool leased = lease && gpus_have(lease->gpus, at) && !is_around(lease, viewer);
        if (process->role == ROLE_WORK && !leased && is_in_the_way(process, gpu, viewer) &&
            state->unleased_count++ == 0)
            state->unleased_process = process;
    }
    state->unexplained = accountable && gpu->memory_used - explained > input->idle_memory;
    if (accountable && !has_work && !state->unexplained)
        state->ceiling = gpu->memory_free;
}

void gpu_states_assess(const PlanInput *input, const Lease *viewer, GpuState *states)
{
    for (int at = 0; at < input->snapshot->gpu_count; at++) {
        const Gpu *gpu = &input->snapshot->gpus[at];
        states[at] = (GpuState){.fault = gpu_fault(input, at),
                                .user = NO_USER,
                                .room = input->assume_idle ? gpu_capacity(gpu) : gpu->memory_free,
                                .ceiling = gpu_capacity(gpu)};
        if (!input->assume_idle)
            add_processes(input, at, viewer, &states[at]);
    }
    for (size_t i = 0; i < input->lease_count; i++)
        add_lease(input, input->leases[i], viewer, states);
}

Availability gpu_availability(const GpuState *state)
{
    if (state->fault)
        return GPU_UNAVAILABLE;
    if (state->holder || state->reservation)
        return GPU_LEASED;
    if (state->sharers)
        return GPU_SHARED;
    return state->unleased_count || state->unexplained ? GPU_BUSY : GPU_FREE;
}

const char *availability_name(Availability availability)
{
    static const char *const names[] = {"free", "leased", "shared", "busy", "unavailable"};
    return names[availability];
}

GpuSet gpus_with_availability(const GpuState *states, int count, Availability availability)
{
    GpuSet found = 0;
    for (int gpu = 0; gpu < count; gpu++)
        if (gpu_availability(&states[gpu]) == availability)
            found |= gpu_bit(gpu);
    return found;
}

bool gpu_state_admits(const GpuState *state, const Gpu *gpu, const Lease *request)
{
    if (state->fault || (state->reservation && (state->reservation->uid != request->uid ||
                                                request->kind == LEASE_RESERVATION)))
        return false;
    bool unleased = !state->holder && !state->sharers;
    if (request->adopts)
        return request->share ? !state->holder : unleased;
    if (request->memory > 0 && state->room < request->memory)
        return false;
    if (!request->share || gpu->mode == MODE_EXCLUSIVE_PROCESS)
        return unleased && !state->unleased_count && !state->unexplained;
    if (request->per_gpu && state->sharers >= request->per_gpu)
        return false;
    return !state->holder || (request->named && state->holder->uid == request->uid);
}

int lease_is_idle(const PlanInput *input, const Lease *lease)
{
    const Snapshot *snapshot = input->snapshot;
    int idle = input->assume_idle || !lease->gpus ? UNKNOWN : 1;
    FOR_EACH_GPU (gpu, lease->gpus)
        if (!snapshot->gpus[gpu].lists_processes)
            idle = UNKNOWN;
    for (const GpuProcess *at = input->processes; at < input->processes + input->process_count;
         at++) {
        if (!gpus_have(lease->gpus, at->gpu) || at->role != ROLE_WORK)
            continue;
        bool owners = at->uid == lease->uid && (!at->lease || !lease->pid);
        if (owners || process_is_under(at, lease))
            return 0;
        if (at->uid == NO_USER)
            idle = UNKNOWN;
    }
    return idle;
}
