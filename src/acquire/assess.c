/* One look at the machine, ending in a decision. */
#include "acquire/acquirer.h"
#include "plan/names.h"

#include <stdlib.h>

#define STALL_LIMIT (5 * SECOND)
#define HANDOVER_ALLOWANCE (250 * MILLISECOND)

PlanInput acquirer_input(const Acquirer *acquirer)
{
    PlanInput input = session_input(acquirer->session);
    input.leases = acquirer->others;
    input.lease_count = acquirer->other_count;
    input.stalled = acquirer->stalls.passed_over;
    input.stalled_count = (size_t)smaller(acquirer->stalls.count, MOST_STALLED);
    return input;
}

bool acquirer_read_leases(Acquirer *acquirer, Error *error)
{
    const Store *store = &acquirer->session->store;
    acquirer->other_count = 0;
    if (!session_read_leases(acquirer->session, SCAN_FRONT, error))
        return false;
    const Lease **others = realloc(acquirer->others, (store->live_count + 1) * sizeof(Lease *));
    if (!others)
        return fail_no_memory(error);
    acquirer->others = others;
    const Lease *replaced = store_own_lease(store, acquirer->request.replaces);
    for (size_t i = 0; i < store->live_count; i++)
        if (store->live[i] != replaced)
            others[acquirer->other_count++] = store->live[i];
    return true;
}

/* Matches the request against the machine. Its pool and its candidates can change while it waits.
 */
static bool resolve(Acquirer *acquirer, Error *error)
{
    Session *session = acquirer->session;
    const Request *request = &acquirer->request;
    Lease *self = &acquirer->record.lease;
    PlanInput input = acquirer_input(acquirer);
    MaskReading reading = {0};
    bool by_runtime =
        gpu_names_use_runtime(request->devices) || gpu_names_use_runtime(request->exclude);
    if (session->snapshot->gpu_count == 0)
        return fail(error, ERROR_IMPOSSIBLE,
                    "the %s driver shows no GPU here; in a container or a job, ask for one",
                    session->vendor->terms.vendor);
    if (((by_runtime || !request->ignore_mask) &&
         !session_read_mask(session, by_runtime, &reading, error)) ||
        !pool_find(&input, &session->environment, &reading, self->uid, request->ignore_mask,
                   &acquirer->pool, error) ||
        !candidates_find(&input, &acquirer->pool, request, &acquirer->candidates, error))
        return false;
    self->gpus = list_to_set(&acquirer->candidates.gpus);
    self->count = acquirer->candidates.count;
    const Lease *parent = acquirer->pool.lease;
    Text parents = TEXT(acquirer->parents);
    if (parent)
        text_add(&parents, "%s%s%s", parent->id, parent->parents[0] ? "," : "", parent->parents);
    self->inside_shared = parent && (parent->share || parent->inside_shared);
    if (parents.overflowed)
        return fail(error, ERROR_IMPOSSIBLE, "leases are nested too deeply; nest fewer");
    return grant_check_style(session, self->gpus, request->ids, error);
}

GpuSet acquirer_unleased_gpus(const Acquirer *acquirer)
{
    const Lease *self = &acquirer->record.lease;
    PlanInput input = acquirer_input(acquirer);
    input.assume_idle = true;
    GpuState states[MAX_GPUS];
    gpu_states_assess(&input, self, states);
    GpuSet unleased = 0;
    for (int gpu = 0; gpu < input.snapshot->gpu_count; gpu++) {
        const GpuState *state = &states[gpu];
        if (state->reservation && state->reservation->uid != self->uid)
            continue;
        if (self->share ? !state->holder || state->holder->uid == self->uid
                        : !state->holder && !state->sharers)
            unleased |= gpu_bit(gpu);
    }
    return unleased;
}

static bool decide(Acquirer *acquirer, bool assume_idle, Error *error)
{
    PlanInput input = acquirer_input(acquirer);
    input.assume_idle = assume_idle;
    return queue_decide(&input, &acquirer->record.lease, &acquirer->decision) ||
           fail_no_memory(error);
}

/* Passes over a waiter whose turn it has been for STALL_LIMIT. It may be frozen where /proc does
 * not show that, as in another PID namespace. */
static void watch_for_stall(Acquirer *acquirer)
{
    Stalls *stalls = &acquirer->stalls;
    const Decision *decision = &acquirer->decision;
    const char *suspect =
        decision->verdict == VERDICT_BEHIND && decision->blocker ? decision->blocker->id : "";
    if (!*suspect || !same(suspect, stalls->suspect)) {
        COPY(stalls->suspect, suspect);
        stalls->since = clock_now();
    } else if (clock_now() - stalls->since > STALL_LIMIT) {
        COPY(stalls->passed_over[stalls->count % MOST_STALLED], suspect);
        stalls->count++;
    }
}

/* Notes whether anything in the way is about to go: a claim, an ending job, or a dead one's memory.
 */
static void find_unsettled(Acquirer *acquirer)
{
    const Lease *self = &acquirer->record.lease;
    PlanInput input = acquirer_input(acquirer);
    GpuState states[MAX_GPUS];
    gpu_states_assess(&input, self, states);
    for (size_t i = 0; i < input.lease_count; i++) {
        const Lease *lease = input.leases[i];
        if (lease->state != LEASE_WAITING && lease->gpus & self->gpus) {
            acquirer->contested |= lease->state != LEASE_HELD && !lease->stopped;
            acquirer->unsettled |= lease->ending;
        }
    }
    for (int i = 0; i < input.process_count; i++) {
        const GpuProcess *process = &input.processes[i];
        acquirer->unsettled |= gpus_have(self->gpus, process->gpu) &&
                               !states[process->gpu].holder && process->role == ROLE_WORK &&
                               process->life != LIFE_RUNNING;
    }
    FOR_EACH_GPU (gpu, self->gpus)
        acquirer->unsettled |= !states[gpu].holder && states[gpu].unexplained;
    acquirer->unsettled |= acquirer->contested;
}

/* Whether to read the driver now, given a decision from the records alone. A request that would
 * start does so at once. The others leave a freed card to the waiter ahead, and read the driver
 * only if it is still unleased after HANDOVER_ALLOWANCE. */
static bool should_ask(Acquirer *acquirer)
{
    int64_t now = clock_now();
    if (acquirer->decision.verdict == VERDICT_START || now >= acquirer->deadline)
        return true;
    if (!acquirer->ask_at)
        acquirer->ask_at = now + HANDOVER_ALLOWANCE;
    return now >= acquirer->ask_at;
}

/* The links cost many driver calls, and matter only if there is a choice among three or more. */
static bool needs_links(const Acquirer *acquirer)
{
    const Snapshot *snapshot = acquirer->session->snapshot;
    const Lease *self = &acquirer->record.lease;
    return acquirer->decision.verdict == VERDICT_START && !snapshot->has_links && !self->share &&
           gpus_count(acquirer->decision.open) > (self->count > 1 ? self->count : 2);
}

static bool decide_on_readings(Acquirer *acquirer, Error *error)
{
    if (!decide(acquirer, false, error))
        return false;
    if (needs_links(acquirer)) {
        if (!session_read_driver(acquirer->session, 0, READ_LINKS, error))
            return false;
        if (!resolve(acquirer, error) || !decide(acquirer, false, error))
            return false;
    }
    acquirer->decided = true;
    watch_for_stall(acquirer);
    if (acquirer->decision.verdict != VERDICT_START)
        find_unsettled(acquirer);
    return true;
}

/* Decides whether the request can start. It reads the records every time, and the driver, which
 * costs more, only when a card that it could use has no lease. If it leaves `decided` false, the
 * decision is a guess from the records, and never one to start. */
bool acquirer_assess(Acquirer *acquirer, Error *error)
{
    Session *session = acquirer->session;
    bool current = acquirer->readings_current;
    acquirer->readings_current = acquirer->decided = false;
    acquirer->unsettled = acquirer->contested = false;
    if (!acquirer_read_leases(acquirer, error))
        return false;
    if (!resolve(acquirer, error))
        return false;
    GpuSet unleased = acquirer_unleased_gpus(acquirer);
    if (!(unleased & acquirer->record.lease.gpus)) {
        acquirer->ask_at = 0;
    } else if (!current) {
        if (!decide(acquirer, true, error))
            return false;
        if (!should_ask(acquirer))
            return true;
        if (!session_read_driver(session, unleased, 0, error) || !resolve(acquirer, error))
            return false;
        acquirer->ask_at = clock_now() + SECOND;
    }
    return decide_on_readings(acquirer, error);
}
