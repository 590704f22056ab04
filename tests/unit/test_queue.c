/* The queue's policy over random histories. Each waiter decides for itself, in a random order, as
 * real ones do, and the rules are checked by code that shares nothing with the policy's. */
#include "unit.h"

#include "base/units.h"
#include "plan/queue.h"

#include <stdio.h>

enum { CARDS = 6, USERS = 4, REQUESTS = 60, CAPACITY = 10, PATIENCE = 15, LONGEST_JOB = 40 };

typedef enum { TO_COME, WAITING, RUNNING, DONE } Phase;

typedef struct {
    Lease lease;
    Phase phase;
    int64_t ends_at, continues_at;
} Actor;

static Snapshot snapshot;
static Actor actors[REQUESTS];
static const Lease *live[REQUESTS];
static PlanInput input;
static struct {
    int yielded, passed, overtook, shared;
} seen;

#define EACH(actor, wanted)                                                                        \
    for (Actor * (actor) = actors; (actor) < actors + REQUESTS; (actor)++)                         \
        if ((actor)->phase == (wanted))

static void begin(uint64_t *seed, bool with_shares, bool with_stops)
{
    snapshot.gpu_count = CARDS;
    for (int gpu = 0; gpu < CARDS; gpu++)
        snapshot.gpus[gpu] = (Gpu){.instance = UNKNOWN, .memory_free = CAPACITY};
    input = (PlanInput){.snapshot = &snapshot, .leases = live, .patience = PATIENCE};
    for (int i = 0; i < REQUESTS; i++) {
        Lease lease = {.uid = (uid_t)(1 + pick(seed, USERS)), .since = 1 + 2 * i, .parents = ""};
        snprintf(lease.id, sizeof lease.id, "%d-a", i);
        lease.gpus =
            pick(seed, 3) ? snapshot_all(&snapshot) : (GpuSet)1 + pick(seed, (1 << CARDS) - 1);
        lease.count = pick(seed, 3) ? 1 : 1 + pick(seed, gpus_count(lease.gpus));
        lease.share = with_shares && pick(seed, 3) == 0;
        lease.memory = lease.share ? pick(seed, CAPACITY) : 0;
        lease.state = LEASE_WAITING;
        bool stops = with_stops && pick(seed, 8) == 0;
        actors[i] = (Actor){lease, .continues_at = stops ? lease.since + pick(seed, 100) : 0};
    }
}

static void gather(void)
{
    input.lease_count = 0;
    for (Actor *actor = actors; actor < actors + REQUESTS; actor++)
        if (actor->phase == WAITING || actor->phase == RUNNING)
            live[input.lease_count++] = &actor->lease;
}

static GpuSet held_by(uid_t user)
{
    GpuSet held = 0;
    EACH (actor, RUNNING)
        held |= actor->lease.uid == user || user == NO_USER ? actor->lease.gpus : 0;
    return held;
}

static GpuSet room_for(const Lease *request)
{
    GpuSet open = request->gpus;
    int64_t booked[CARDS] = {0};
    EACH (actor, RUNNING)
        FOR_EACH_GPU (gpu, actor->lease.gpus) {
            booked[gpu % CARDS] += actor->lease.memory;
            if (!request->share || !actor->lease.share ||
                booked[gpu % CARDS] + request->memory > CAPACITY)
                open &= ~gpu_bit(gpu);
        }
    return open;
}

static bool is_ahead(const Lease *a, const Lease *b)
{
    int fewer = gpus_count(held_by(a->uid)) - gpus_count(held_by(b->uid));
    return fewer ? fewer < 0 : a->since < b->since;
}

static Lease *first_waiter(void)
{
    Lease *first = NULL;
    EACH (actor, WAITING)
        if (!actor->lease.stopped && (!first || is_ahead(&actor->lease, first)))
            first = &actor->lease;
    return first;
}

/* What the rules give a request while `first` is at the head and cannot start. */
static GpuSet allowed_behind(const Lease *first, const Lease *request)
{
    int64_t since = request->share ? first->sharable_since : first->idle_since;
    GpuSet its_own = held_by(request->uid);
    for (uid_t user = 1; user <= USERS; user++)
        its_own &= user == request->uid ? EVERY_GPU : ~held_by(user);
    bool in_the_way = gpus_count((its_own & first->gpus) | room_for(first)) >= first->count;
    bool passes = since && input.now >= larger(since, request->since) + PATIENCE && !in_the_way;
    return room_for(request) & (passes ? EVERY_GPU : ~first->gpus);
}

/* Then the request may reckon with that one having started, whichever of them is quicker. */
static bool follows_a_starter(const Lease *first, const Lease *request)
{
    EACH (actor, WAITING)
        if (!actor->lease.stopped && is_ahead(&actor->lease, request) &&
            gpus_count(allowed_behind(first, &actor->lease)) >= actor->lease.count)
            return true;
    return false;
}

static void check_start(const Lease *request, GpuSet gpus)
{
    assert_false(request->stopped);
    assert_int_equal(gpus_count(gpus), request->count);
    assert_true((gpus & ~room_for(request)) == 0); /* never double-booked */
    const Lease *first = first_waiter();
    if (first == request || !first)
        return;
    if (gpus_count(room_for(first)) < first->count) {
        assert_true((gpus & ~allowed_behind(first, request)) == 0 ||
                    follows_a_starter(first, request));
        seen.passed += (gpus & first->gpus) != 0;
    } else if (!first->share && !request->share) {
        assert_true(gpus_count(room_for(first) & ~gpus) >= first->count);
    }
    seen.overtook++;
}

static bool try_start(Actor *actor, uint64_t *seed)
{
    Decision decision;
    gather();
    assert_true(queue_decide(&input, &actor->lease, &decision));
    seen.yielded += decision.verdict == VERDICT_EARMARKED;
    if (decision.verdict != VERDICT_START)
        return false;
    check_start(&actor->lease, decision.gpus);
    seen.shared += (decision.gpus & held_by(NO_USER)) != 0;
    actor->phase = RUNNING;
    actor->lease.state = LEASE_HELD;
    actor->lease.gpus = decision.gpus;
    actor->ends_at = input.now + 1 + pick(seed, pick(seed, 6) ? 5 : LONGEST_JOB);
    return true;
}

/* Once nobody moves, no card is idle that the rules would give out. */
static void check_rest(void)
{
    Lease *first = first_waiter();
    if (!first)
        return;
    assert_true(gpus_count(room_for(first)) < first->count);
    EACH (actor, WAITING)
        if (!actor->lease.stopped && &actor->lease != first)
            assert_true(gpus_count(allowed_behind(first, &actor->lease)) < actor->lease.count);
    if (!first->idle_since && first->gpus & ~held_by(NO_USER))
        first->idle_since = input.now;
    if (!first->sharable_since && room_for(&(Lease){.gpus = first->gpus, .share = true}))
        first->sharable_since = input.now;
}

static int tick(uint64_t *seed)
{
    int unfinished = 0;
    input.now++;
    for (Actor *actor = actors; actor < actors + REQUESTS; actor++) {
        if (actor->phase == TO_COME && input.now >= actor->lease.since)
            actor->phase = WAITING;
        if (actor->phase == RUNNING && input.now >= actor->ends_at)
            actor->phase = DONE;
        actor->lease.stopped = input.now < actor->continues_at;
        unfinished += actor->phase != DONE;
    }
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0, start = pick(seed, REQUESTS); i < REQUESTS; i++) {
            Actor *actor = &actors[(start + 7 * i) % REQUESTS];
            moved |= actor->phase == WAITING && try_start(actor, seed);
        }
    }
    check_rest();
    return unfinished;
}

static void play_histories(uint64_t seed, bool with_shares, bool with_stops)
{
    memset(&seen, 0, sizeof seen);
    for (int history = 0; history < 25; history++) {
        begin(&seed, with_shares, with_stops);
        while (tick(&seed) > 0) /* everybody is served, no later than if they ran one by one */
            assert_true(input.now < REQUESTS * (2 + LONGEST_JOB) + 100);
    }
    /* The histories must have reached the rules that they are here to test. */
    assert_true(seen.yielded > 0 && seen.passed > 0 && seen.overtook > 0);
    assert_true((seen.shared > 0) == with_shares);
}

TEST(exclusive_requests)
{
    play_histories(1, false, false);
}

TEST(with_sharers)
{
    play_histories(2, true, false);
}

TEST(with_stopped_waiters)
{
    play_histories(3, true, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(exclusive_requests),
                                       cmocka_unit_test(with_sharers),
                                       cmocka_unit_test(with_stopped_waiters)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
