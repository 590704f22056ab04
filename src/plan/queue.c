#include "plan/queue.h"
#include "base/units.h"
#include "plan/choice.h"

#include <stdlib.h>

typedef struct {
    const Lease *waiter;
    GpuSet held; /* by its user */
} Entry;

/* The machine as it will be once the waiters so far have had their turns. */
typedef struct {
    const PlanInput *input;
    GpuState now[MAX_GPUS], then[MAX_GPUS];
    const Lease *taker[MAX_GPUS];
    const Lease *earmarker;
    GpuSet earmarked;
    int blocked;
} Round;

bool waiter_is_passed_over(const PlanInput *input, const Lease *waiter)
{
    for (size_t i = 0; i < input->stalled_count; i++)
        if (same(waiter->id, input->stalled[i]))
            return true;
    return waiter->stopped;
}

/* Inside a lease, users hold nothing more than they did, so no limit or fairness applies. */
static GpuSet held_by(const PlanInput *input, const Lease *request)
{
    GpuSet held = 0;
    for (size_t i = 0; i < input->lease_count && !request->parents[0]; i++) {
        const Lease *lease = input->leases[i];
        if (lease->state != LEASE_WAITING && lease->uid == request->uid &&
            !lease_is(lease, request))
            held |= lease->gpus;
    }
    return held;
}

static bool within_limit(const PlanInput *input, const Lease *request, GpuSet held, GpuSet more)
{
    return !input->max_gpus_per_user || request->parents[0] || !(more & ~held) ||
           gpus_count(held | more) <= input->max_gpus_per_user;
}

static GpuSet open_to(const PlanInput *input, const GpuState *states, const Lease *request)
{
    GpuSet open = 0;
    FOR_EACH_GPU (gpu, request->gpus)
        if (gpu_state_admits(&states[gpu], &input->snapshot->gpus[gpu], request))
            open |= gpu_bit(gpu);
    return open;
}

static GpuSet reserved_for(const PlanInput *input, const Lease *request)
{
    GpuSet reserved = 0;
    for (size_t i = 0; i < input->lease_count; i++) {
        const Lease *lease = input->leases[i];
        if (lease->kind == LEASE_RESERVATION && lease->state != LEASE_WAITING &&
            lease->uid == request->uid && !lease_is(lease, request))
            reserved |= lease->gpus;
    }
    return reserved;
}

/* The best of `open`, or 0. Wholly inside the user's reservations if it fits, else wholly outside
 * them if that can be; and on cards that the user holds already, if the limit allows no more. */
static GpuSet choose(const PlanInput *input, const GpuState *states, const Entry *entry,
                     GpuSet open, GpuSet favoured)
{
    const Lease *request = entry->waiter;
    if (gpus_count(open) < request->count)
        return 0;
    GpuSet reserved = reserved_for(input, request);
    const GpuSet tries[] = {open & reserved, open & ~reserved, open, open & entry->held};
    for (size_t i = 0; i < LENGTH(tries); i++) {
        if (gpus_count(tries[i]) < request->count)
            continue;
        GpuSet chosen = request->share
                            ? choose_shared(input->snapshot, states, tries[i], request, favoured)
                            : choose_exclusive(input->snapshot, states, tries[i], request->count);
        if (within_limit(input, request, entry->held, chosen))
            return chosen;
    }
    return 0;
}

/* When a request may pass the earmark. Never, if its own user is all that the earmarker waits for.
 */
static int64_t passing_time(const Round *round, const Lease *request)
{
    const Lease *earmarker = round->earmarker;
    GpuSet enough = open_to(round->input, round->then, earmarker);
    FOR_EACH_GPU (gpu, round->earmarked)
        if (round->then[gpu].user == request->uid && !round->then[gpu].fault)
            enough |= gpu_bit(gpu);
    int64_t since = request->share ? earmarker->sharable_since : earmarker->idle_since;
    if (gpus_count(enough) >= earmarker->count || (!since && round->input->patience))
        return FOREVER;
    return larger(since, request->since) + round->input->patience;
}

static void explain_refusal(const Round *round, const Entry *entry, GpuSet left, Decision *decision)
{
    const Lease *request = entry->waiter;
    const PlanInput *input = round->input;
    int limit = request->parents[0] ? 0 : input->max_gpus_per_user;
    if (choose(input, round->then, entry, left, 0)) {
        decision->verdict = VERDICT_EARMARKED;
        decision->blocker = round->earmarker;
    } else if (limit && gpus_count(entry->held) + request->count > limit) {
        decision->verdict = VERDICT_LIMIT;
    } else if (gpus_count(decision->open) >= request->count) {
        decision->verdict = VERDICT_BEHIND;
        decision->blocker = round->taker[gpus_next(decision->open & ~left, 0)];
    } else {
        decision->verdict = VERDICT_NO_CARDS;
    }
}

/* Keeping a card idle is in vain if it is a desktop or the driver, and no job, that fills it. */
static GpuSet worth_keeping(const GpuState *states, const Lease *request)
{
    GpuSet too_small = 0;
    FOR_EACH_GPU (gpu, request->gpus)
        if (states[gpu].ceiling != UNKNOWN && states[gpu].ceiling < request->memory)
            too_small |= gpu_bit(gpu);
    GpuSet rest = request->gpus & ~too_small;
    return too_small && gpus_count(rest) < request->count ? 0 : rest;
}

/* Decides for one waiter, after all that are ahead of it. It starts if enough GPUs are left that
 * are not earmarked, or whose earmark it has waited `patience` for. The first waiter that cannot
 * start earmarks what it could use. */
static Decision take_turn(Round *round, const Entry *entry)
{
    const Lease *request = entry->waiter;
    const PlanInput *input = round->input;
    Decision decision = {.waiter = request, .place = round->blocked + 1, .passes_at = FOREVER};
    if (waiter_is_passed_over(input, request)) {
        decision.verdict = VERDICT_STOPPED;
        return decision;
    }
    decision.open = open_to(input, round->now, request);
    GpuSet left = decision.open & open_to(input, round->then, request), allowed = left;
    if (round->earmarker && left) {
        decision.passes_at = passing_time(round, request);
        if (input->now < decision.passes_at)
            allowed &= ~round->earmarked | reserved_for(input, request);
    }
    /* Even once patience has run out, earmarked cards are the last resort. */
    if (round->earmarker)
        decision.gpus = choose(input, round->then, entry, allowed & ~round->earmarked, 0);
    if (!decision.gpus || (allowed & reserved_for(input, request)))
        decision.gpus = choose(input, round->then, entry, allowed, 0);
    if (decision.gpus) {
        FOR_EACH_GPU (gpu, decision.gpus) {
            gpu_state_add_lease(&round->then[gpu], request, request->share, 0);
            round->taker[gpu] = request;
        }
        return decision;
    }
    explain_refusal(round, entry, left, &decision);
    round->blocked++;
    if (!round->earmarker && decision.verdict != VERDICT_LIMIT) {
        round->earmarked = decision.earmarks = worth_keeping(round->now, request);
        round->earmarker = round->earmarked ? request : NULL;
    }
    return decision;
}

static int by_turn(const void *first, const void *second)
{
    const Entry *a = first, *b = second;
    int by_holding = compare(gpus_count(a->held), gpus_count(b->held));
    return by_holding ? by_holding : lease_compare_arrival(a->waiter, b->waiter);
}

static int by_user(const void *first, const void *second)
{
    return compare(((const Entry *)first)->waiter->uid, ((const Entry *)second)->waiter->uid);
}

/* The waiter wrote `parents` itself, so inside a lease only its owner and root are believed. */
static bool competes(const Lease *waiter, const Lease *request)
{
    if (!request || !request->parents[0])
        return !waiter->parents[0];
    return same(waiter->parents, request->parents) &&
           (waiter->uid == request->uid || waiter->uid == 0);
}

/* The waiters that compete with `request`, and itself, in order. NULL means the outermost queue. */
static Entry *line_up(const PlanInput *input, const Lease *request, size_t *count)
{
    Entry *entries = calloc(input->lease_count + 1, sizeof *entries);
    if (!entries)
        return NULL;
    *count = 0;
    for (size_t i = 0; i < input->lease_count && !(request && request->adopts); i++) {
        const Lease *waiter = input->leases[i];
        if (waiter->state == LEASE_WAITING && competes(waiter, request) &&
            !(request && lease_is(waiter, request)))
            entries[(*count)++].waiter = waiter;
    }
    if (request)
        entries[(*count)++].waiter = request;
    qsort(entries, *count, sizeof *entries, by_user);
    for (size_t i = 0; i < *count; i++)
        entries[i].held = i > 0 && by_user(&entries[i], &entries[i - 1]) == 0
                              ? entries[i - 1].held
                              : held_by(input, entries[i].waiter);
    qsort(entries, *count, sizeof *entries, by_turn);
    return entries;
}

/* A user who is about to start holds more, and so falls back. */
static void account_for(const Decision *start, Entry *rest, size_t count)
{
    bool moved = false;
    for (size_t i = 0; i < count && !start->waiter->parents[0]; i++)
        if (rest[i].waiter->uid == start->waiter->uid && start->gpus & ~rest[i].held) {
            rest[i].held |= start->gpus;
            moved = true;
        }
    if (moved)
        qsort(rest, count, sizeof *rest, by_turn);
}

/* Gives each waiter its turn. With a `request`, stops there and keeps only its decision. */
static bool play(const PlanInput *input, const Lease *request, Decision *decisions, size_t *count)
{
    Entry *entries = line_up(input, request, count);
    if (!entries)
        return false;
    Round round = {.input = input};
    gpu_states_assess(input, request, round.now);
    memcpy(round.then, round.now, sizeof(GpuState) * (size_t)input->snapshot->gpu_count);
    int own_ahead = 0;
    for (size_t i = 0; i < *count; i++) {
        const Lease *waiter = entries[i].waiter;
        Decision *decision = &decisions[request ? 0 : i];
        *decision = take_turn(&round, &entries[i]);
        decision->own_ahead = own_ahead;
        decision->alone = i == 0;
        if (waiter == request)
            break;
        if (decision->verdict == VERDICT_START)
            account_for(decision, entries + i + 1, *count - i - 1);
        own_ahead += request && waiter->uid == request->uid && waiter->gpus & request->gpus &&
                     !waiter_is_passed_over(input, waiter);
    }
    free(entries);
    return true;
}

bool queue_decide(const PlanInput *input, const Lease *request, Decision *decision)
{
    size_t count;
    return play(input, request, decision, &count);
}

bool queue_decide_all(const PlanInput *input, Decision *decisions, size_t *count)
{
    if (!play(input, NULL, decisions, count))
        return false;
    for (size_t i = 0; i < input->lease_count; i++) {
        const Lease *waiter = input->leases[i];
        if (waiter->state == LEASE_WAITING && waiter->parents[0] &&
            !queue_decide(input, waiter, &decisions[(*count)++]))
            return false;
    }
    return true;
}

bool queue_confirms(const PlanInput *input, const Decision *start)
{
    const Lease *request = start->waiter;
    GpuSet claimed = start->gpus;
    GpuState states[MAX_GPUS];
    gpu_states_assess(input, request, states);
    Entry entry = {request, held_by(input, request)};
    GpuSet open = open_to(input, states, request);
    if (claimed & ~open || !within_limit(input, request, entry.held, claimed))
        return false;
    /* Sharers that arrive together would otherwise all pick the same least loaded card. Those who
     * came through the queue were spread by it already. */
    return !request->share || !start->alone ||
           choose(input, states, &entry, open, claimed) == claimed;
}
