#include "job/parking/wish.h"
#include "job/watcher.h"
#include "lease/bell.h"

/* A wish is lost if its record is replaced meanwhile. A listing can miss both records. */
enum { MOST_SENT = 10, MOST_RESUMED = 5, MOST_MISSED = 2 };

#define RESUMING_ALLOWANCE (2 * SECOND)

/* Of two records, the one that holds a card. `*waits` if it has a place in the queue too. */
static const Lease *find_record(const Store *store, const Wish *wish, bool *waits)
{
    const Lease *found = NULL;
    for (size_t i = 0; i < store->live_count; i++) {
        const Lease *lease = store->live[i];
        if (lease->uid != wish->uid || !same(lease->id, wish->id))
            continue;
        *waits |= lease->state != LEASE_HELD;
        if (lease->state == LEASE_HELD && (!found || lease_is_away(found)))
            found = lease;
    }
    return found;
}

/* A watcher may have set out on an earlier wish to park, so it must have answered the last one. */
static bool is_met(const Wish *wish, const Lease *lease)
{
    const Parking *parking = &lease->parking;
    return wish->wish == WISH_PARK
               ? lease_is_away(lease) && parking->reason == PARKED_BY_OWNER && !parking->wish
               : !parking->reason && (!parking->wish || lease->kept_by != KEPT_BY_PROCESS);
}

static bool ensure_watcher(Wish *wish, const Lease *lease, const Identity *self, Error *error)
{
    if (lease->kept_by == KEPT_BY_HIDDEN_PROCESS)
        return fail(error, ERROR_IMPOSSIBLE,
                    "it is in another PID namespace; do this from its container");
    if (lease->kept_by != KEPT_BY_PROCESS && !lease->parking.reason)
        return fail(error, ERROR_IMPOSSIBLE,
                    lease->kind == LEASE_JOB ? "only what it left behind is still there"
                                             : "it is no job");
    if (watcher_is_there(lease) ||
        (wish->resumed && clock_now() < wish->resumed_at + RESUMING_ALLOWANCE))
        return true;
    if (lease->uid != self->uid)
        return fail(error, ERROR_IMPOSSIBLE,
                    "its watcher has gone, and only its owner can start another; use sudo -u");
    if (wish->resumed++ == MOST_RESUMED)
        return fail(error, ERROR_SYSTEM,
                    "no watcher can be started for it; check 'ulimit -a' and 'gpuset doctor'");
    wish->resumed_at = clock_now();
    watcher_resume(lease->id);
    return true;
}

static bool send_wish(Wish *wish, const Store *store, const Lease *lease, Error *error)
{
    if (wish->sent++ == MOST_SENT)
        return fail(error, ERROR_BUSY,
                    "another 'gpuset park' or 'gpuset unpark' keeps asking for the opposite");
    LeaseFile file = store_file_of(store, lease);
    Lease asked = {.parking = {.wish = wish->wish, .forced = wish->forced, .obstacle = ""}};
    bool sent = lease_amend(&file, &asked, KEY(WISH) | KEY(FORCED) | KEY(OBSTACLE), error);
    watcher_nudge(lease->id);
    return sent || wish->sent < MOST_SENT;
}

static Progress miss_record(Wish *wish, bool waits, Error *error)
{
    if (wish->missed++ < MOST_MISSED)
        return ACQUIRE_WAITING;
    wish->has_ended = !waits;
    if (wish->wish == WISH_UNPARK && wish->sent)
        return ACQUIRE_GRANTED; /* a job that is nearly done may be quicker than our next look */
    error_set(error, ERROR_IMPOSSIBLE,
              waits ? "it is still waiting, and holds no GPU" : "it has ended");
    return ACQUIRE_FAILED;
}

Progress wish_step(Wish *wish, const Session *session, Error *error)
{
    bool waits = false;
    const Lease *lease = find_record(&session->store, wish, &waits);
    if (!lease)
        return miss_record(wish, waits, error);
    const Parking *parking = &lease->parking;
    wish->missed = 0;
    wish->moving = parking->moving;
    wish->size = parking->size;
    wish->is_queued = wish->sent && (waits || parking->moving == MOVING_IN);
    COPY(wish->labels, lease->labels);
    COPY(wish->obstacle, wish->sent && parking->obstacle ? parking->obstacle : "");
    if (is_met(wish, lease)) {
        wish->was_met = !wish->sent;
        return ACQUIRE_GRANTED;
    }
    bool is_taken_up =
        parking->wish == wish->wish ||
        (wish->wish == WISH_UNPARK && !parking->wish && parking->moving == MOVING_IN);
    if (wish->obstacle[0] && !is_taken_up && !parking->wish) {
        error_set(error, ERROR_IMPOSSIBLE, "%s", wish->obstacle);
        return ACQUIRE_FAILED;
    }
    return ensure_watcher(wish, lease, &session->identity, error) &&
                   ((wish->sent && is_taken_up) || send_wish(wish, &session->store, lease, error))
               ? ACQUIRE_WAITING
               : ACQUIRE_FAILED;
}
