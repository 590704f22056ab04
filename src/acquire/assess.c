/* One look at the machine, ending in a decision. */
#include "acquire/acquirer.h"
#include "plan/calendar.h"
#include "plan/limits.h"
#include "plan/names.h"
#include "plan/occupants.h"
#include "plan/preemption.h"

#include <stdio.h>
#include <stdlib.h>

#define STALL_LIMIT (5 * SECOND)
/* For a hand-over to another waiter: the longer where finding out means starting the driver. */
#define WARM_ALLOWANCE (20 * MILLISECOND)
#define COLD_ALLOWANCE (250 * MILLISECOND)

PlanInput acquirer_input(const Acquirer *acquirer)
{
    PlanInput input = session_input(acquirer->session);
    input.leases = acquirer->leases;
    input.lease_count = acquirer->lease_count;
    input.tests_cards = acquirer->request.tests_cards;
    input.stalled = acquirer->stalls.passed_over;
    input.stalled_count = (size_t)smaller(acquirer->stalls.count, MOST_STALLED);
    return input;
}

bool acquirer_read_leases(Acquirer *acquirer, ScanDepth depth, Error *error)
{
    const Store *store = &acquirer->session->store;
    const Lease *self = &acquirer->record.lease;
    acquirer->lease_count = 0;
    if (!session_read_leases(acquirer->session, depth, error))
        return false;
    const Lease **leases = realloc(acquirer->leases, (store->live_count + 1) * sizeof(Lease *));
    if (!leases)
        return fail_no_memory(error);
    acquirer->leases = leases;
    const Lease *replaced = store_own_lease(store, acquirer->request.replaces);
    for (size_t i = 0; i < store->live_count; i++) {
        const Lease *lease = store->live[i];
        /* A job that is on its GPUs already does not queue for them. */
        if (lease != replaced && !lease_is(lease, self) &&
            !(self->adopts && lease->state == LEASE_WAITING))
            leases[acquirer->lease_count++] = lease;
    }
    leases[acquirer->lease_count++] = self;
    return true;
}

/* The plan has no viewer, so the record says which processes on GPUs are the request's own. */
static void note_own_processes(Acquirer *acquirer, const PlanInput *input)
{
    Text pids = TEXT(acquirer->own_pids);
    for (const GpuProcess *at = input->processes; at < input->processes + input->process_count;
         at++) {
        char word[16];
        snprintf(word, sizeof word, "%s%d", at->is_caller || at->serves_caller ? "" : "^",
                 (int)at->pid);
        bool is_own =
            at->is_caller || at->serves_caller || (at->is_callers_ancestor && acquirer->parents[0]);
        if (is_own && !text_has_word(pids.data, word) && pids.length + sizeof word < OWN_PIDS_SIZE)
            text_add(&pids, "%s%s", pids.length ? "," : "", word);
    }
}

static bool apply_rules(Acquirer *acquirer, const PlanInput *input, Error *error)
{
    const Request *request = &acquirer->request;
    Lease *self = &acquirer->record.lease;
    const Rules *rules = rules_of(input, self);
    bool is_timed = !request->lease.limit && !request->is_returning &&
                    (request->lease.kind == LEASE_SHELL || !request->duration);
    self->limit = is_timed ? rules->values[RULE_MAX_TIME] : request->lease.limit;
    self->allowed = request->is_returning ? request->lease.allowed : self->limit;
    self->grace = self->limit || request->lease.parking.yields ? request->lease.grace : 0;
    return limits_check(input, rules, request, acquirer->pool.lease, acquirer->candidates.count,
                        error);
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
        !candidates_find(&input, &acquirer->pool, request, &acquirer->candidates, error) ||
        !apply_rules(acquirer, &input, error))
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
    note_own_processes(acquirer, &input);
    return grant_check_style(session, self->gpus, request->ids, error);
}

/* Its owner's sharers may name a GPU that has a holder, and a holder may make way. */
static bool may_be_asked_for(const PlanInput *input, const GpuState *state, const Lease *waiter)
{
    const Lease *holder = state->holder;
    if (state->drain &&
        calendar_obstacle(input, gpus_next(state->drain->gpus, 0), waiter, input->now))
        return false; /* so that the driver can be unloaded */
    return !holder || (waiter->share && waiter->named && holder->uid == waiter->uid) ||
           (holder == state->lender && waiter->parking.yields) ||
           reason_to_make_way(input, holder, waiter);
}

GpuSet acquirer_gpus_to_read(const Acquirer *acquirer)
{
    const Lease *self = &acquirer->record.lease;
    PlanInput input = acquirer_input(acquirer);
    input.assume_idle = true;
    GpuState states[MAX_GPUS];
    gpu_states_assess(&input, self, states);
    GpuSet gpus = 0;
    /* What its user does on the others without a lease counts towards the limit. */
    if (rules_of(&input, self)->values[RULE_MAX_GPUS])
        gpus = snapshot_all(input.snapshot) & ~self->gpus;
    for (size_t i = 0; i < input.lease_count; i++) {
        const Lease *waiter = input.leases[i];
        if (waiter->state != LEASE_WAITING || !same(waiter->parents, self->parents))
            continue;
        FOR_EACH_GPU (gpu, waiter->gpus & ~gpus)
            gpus |= may_be_asked_for(&input, &states[gpu], waiter) ? gpu_bit(gpu) : 0;
    }
    return gpus;
}

static bool make_plan(Acquirer *acquirer, bool assume_idle, Error *error)
{
    const Lease *self = &acquirer->record.lease;
    PlanInput input = acquirer_input(acquirer);
    input.assume_idle = assume_idle;
    plan_free(&acquirer->plan);
    if (!plan_make(&input, &acquirer->plan))
        return fail_no_memory(error);
    acquirer->decision = *plan_decision_for(&acquirer->plan, self);
    acquirer->front = front_of(&acquirer->plan, self);
    return true;
}

/* Whether the plan counts on a waiter that has died or was stopped since its record was read. */
static bool rests_on_absent_waiter(Acquirer *acquirer)
{
    const Plan *plan = &acquirer->plan;
    for (const Decision *at = plan->decisions; at < plan->decisions + plan->count; at++) {
        bool matters = at->verdict == VERDICT_START || at->kept ||
                       at->waiter == acquirer->decision.blocker ||
                       front_has(&acquirer->front, at->waiter);
        if (matters && at->waiter != &acquirer->record.lease &&
            !store_still_waits(&acquirer->session->store, at->waiter))
            return true;
    }
    return false;
}

static bool decide(Acquirer *acquirer, bool assume_idle, Error *error)
{
    if (!make_plan(acquirer, assume_idle, error))
        return false;
    return acquirer->decision.verdict == VERDICT_START || !rests_on_absent_waiter(acquirer) ||
           (acquirer_read_leases(acquirer, SCAN_ALL, error) && resolve(acquirer, error) &&
            make_plan(acquirer, assume_idle, error));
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
 * only if it is still unleased a moment later. */
static bool should_ask(Acquirer *acquirer, GpuSet gpus)
{
    int64_t now = clock_now();
    if (acquirer->decision.gpus || now >= acquirer->deadline)
        return true;
    int64_t soon =
        now + (driver_is_warm(&acquirer->session->driver) ? WARM_ALLOWANCE : COLD_ALLOWANCE);
    if (!acquirer->ask_at || gpus & ~acquirer->asked_about)
        acquirer->ask_at = acquirer->ask_at ? smaller(acquirer->ask_at, soon) : soon;
    acquirer->asked_about = gpus;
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

/* Health takes milliseconds to read. So a request reads that of the cards which it is about to
 * take; or, once, that of all its candidates if it is about to wait for them. */
static GpuSet needs_health(const Acquirer *acquirer)
{
    if (acquirer->decision.gpus)
        return acquirer->decision.gpus;
    bool will_wait = acquirer->ticket.fd < 0 && acquirer->deadline > clock_now();
    GpuSet unread = 0;
    FOR_EACH_GPU (gpu, will_wait && driver_is_warm(&acquirer->session->driver)
                           ? acquirer->record.lease.gpus
                           : 0)
        unread |= acquirer->session->snapshot->gpus[gpu].health_issue == HEALTH_ISSUE_UNREAD
                      ? gpu_bit(gpu)
                      : 0;
    return unread;
}

static bool is_refused_for_unleased_work(const Acquirer *acquirer)
{
    const Lease *self = &acquirer->record.lease;
    if (acquirer->decision.verdict == VERDICT_START)
        return false;
    PlanInput input = acquirer_input(acquirer);
    for (int i = 0; i < input.process_count; i++)
        if (gpus_have(self->gpus, input.processes[i].gpu) &&
            process_is_unleased(&input.processes[i], self))
            return true;
    return false;
}

/* `examined` are the GPUs whose health came with the readings. */
static bool decide_on_readings(Acquirer *acquirer, GpuSet examined, Error *error)
{
    for (bool has_reread = false;;) {
        if (!decide(acquirer, false, error))
            return false;
        bool for_links = needs_links(acquirer);
        GpuSet gpus = for_links ? 0 : needs_health(acquirer) & ~examined;
        if (for_links || gpus) {
            if (!session_read_driver(acquirer->session, gpus, for_links ? READ_LINKS : READ_HEALTH,
                                     error))
                return false;
            examined |= gpus;
        } else if (!has_reread && is_refused_for_unleased_work(acquirer)) {
            /* The driver was read after the records, and that work may have its lease by now. */
            if (!acquirer_read_leases(acquirer, SCAN_CHANGES, error))
                return false;
            has_reread = true;
        } else {
            break;
        }
        if (!resolve(acquirer, error))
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
    session_refresh_rules(session);
    if (!acquirer_read_leases(acquirer, SCAN_CHANGES, error))
        return false;
    if (!resolve(acquirer, error))
        return false;
    GpuSet unleased = acquirer_gpus_to_read(acquirer);
    if (!(unleased & acquirer->record.lease.gpus)) {
        acquirer->ask_at = 0;
    } else if (!current) {
        if (!decide(acquirer, true, error))
            return false;
        if (!should_ask(acquirer, unleased))
            return true;
        if (!session_read_driver(session, unleased, 0, error) || !resolve(acquirer, error))
            return false;
        acquirer->ask_at = clock_now() + SECOND;
        acquirer->asked_about = unleased;
    }
    bool has_sole_health = current && session->snapshot->gpu_count == 1;
    return decide_on_readings(acquirer, has_sole_health ? gpu_bit(0) : 0, error);
}
