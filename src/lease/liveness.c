#include "lease/liveness.h"
#include "base/units.h"
#include "host/process.h"

#include <errno.h>
#include <signal.h>

#define FOREIGN_RECORDS_KEPT (30 * DAY)
#define STARTING_ALLOWANCE (3 * SECOND)
#define LAST_BOOKING (INT64_C(1) << 32) /* seconds since 1970 */

static bool is_of_this_boot(const Record *record, const Identity *self)
{
    /* Where either side could not tell, the lock and the process decide. */
    return !record->boot[0] || !self->boot[0] || same(record->boot, self->boot);
}

static bool shares_our_pids(const Record *record, const Identity *self)
{
    return self->pid_namespace && record->pid_namespace == self->pid_namespace;
}

static Lookup find_process(Lease *lease, const Identity *self)
{
    Process process;
    Lookup found = process_read(lease->pid, &process);
    /* One's own processes are never hidden, so that PID has gone to somebody else. */
    if (found == PROCESS_HIDDEN && lease->uid == self->uid && kill(lease->pid, 0) < 0 &&
        errno == EPERM)
        return PROCESS_GONE;
    if (found != PROCESS_FOUND)
        return found;
    if (process.start != lease->start || (process.uid != lease->uid && lease->uid != 0))
        return PROCESS_GONE;
    lease->stopped = process.state == 'T';
    lease->ending = process.ending;
    return PROCESS_FOUND;
}

/* It follows the date, whatever is done to the clock, and no boot ends it. */
static bool booking_is_alive(Lease *booking, bool locked, int64_t now)
{
    int64_t today = clock_epoch_ms();
    if (booking->booked_from >= booking->booked_to || booking->booked_to > LAST_BOOKING ||
        booking->state == LEASE_WAITING)
        return false;
    booking->kind = LEASE_RESERVATION;
    booking->kept_by = KEPT_BY_DEADLINE;
    booking->since = now + (booking->booked_from * 1000 - today) * MILLISECOND;
    booking->until = now + (booking->booked_to * 1000 - today) * MILLISECOND;
    return booking->until > now && (locked || booking->state == LEASE_HELD);
}

bool record_has_expired(const Record *record, int64_t now, const Identity *self)
{
    const Lease *lease = &record->lease;
    if (lease->until && now >= lease->until)
        return true;
    if (lease->kind != LEASE_RESERVATION || !lease->scheduler_job || !shares_our_pids(record, self))
        return false;
    Process first;
    Lookup found = process_read(lease->scheduler_job, &first);
    return found == PROCESS_GONE ||
           (found == PROCESS_FOUND && first.start != lease->scheduler_job_start);
}

bool record_is_alive(Record *record, bool locked, int64_t now, const Identity *self)
{
    Lease *lease = &record->lease;
    lease->stopped = lease->ending = lease->stranded = false;
    if (lease->booked_from)
        return booking_is_alive(lease, locked, now);
    if (record_has_expired(record, now, self))
        return false;
    /* A lock outranks the boot ID, since a container may have a boot ID of its own. */
    if (!locked && (lease->state != LEASE_HELD || !is_of_this_boot(record, self)))
        return false;
    if (!lease->pid) {
        lease->kept_by = KEPT_BY_DEADLINE;
        return locked || lease->until;
    }
    if (!shares_our_pids(record, self)) {
        lease->kept_by = KEPT_BY_HIDDEN_PROCESS;
        /* A failure of our own must not make a living process look dead. */
        return locked || (self->unsure && process_read(lease->pid, &(Process){0}) != PROCESS_GONE);
    }
    Lookup found = find_process(lease, self);
    /* After a move only the supervisor has the record's lock, and the command may outlive that. */
    if (found == PROCESS_GONE && !locked && lease->supervised && lease->began && lease->child) {
        lease->pid = lease->child;
        lease->start = lease->child_start;
        found = find_process(lease, self);
    }
    lease->kept_by = found == PROCESS_FOUND    ? KEPT_BY_PROCESS
                     : found == PROCESS_HIDDEN ? KEPT_BY_HIDDEN_PROCESS
                                               : KEPT_BY_LEFTOVERS;
    if (lease->has_leftovers && lease->kind == LEASE_JOB)
        lease->kept_by = KEPT_BY_LEFTOVERS;
    bool needs_supervisor = lease->parking.reason &&
                            (lease->parking.moving || lease->parking.reason != PARKED_BY_OWNER);
    lease->stranded = needs_supervisor && found != PROCESS_HIDDEN &&
                      lease_find_supervisor(lease, &(Process){0}) == PROCESS_GONE;
    /* A child that was forked during a wait has the ticket's lock, and waits for nothing. */
    return found != PROCESS_GONE || (locked && lease->state != LEASE_WAITING);
}

bool record_is_litter(const Record *record, int64_t now, const Identity *self)
{
    const Lease *lease = &record->lease;
    if (lease->booked_from) /* the clock may be wrong, and be set back */
        return lease->state != LEASE_HELD || now - lease->until > FOREIGN_RECORDS_KEPT;
    bool may_live_elsewhere = lease->state == LEASE_HELD && lease->pid && !lease->until &&
                              is_of_this_boot(record, self) && !shares_our_pids(record, self);
    return !may_live_elsewhere || now - lease->since > FOREIGN_RECORDS_KEPT;
}

Lookup lease_find_supervisor(const Lease *lease, Process *supervisor)
{
    *supervisor = (Process){0};
    if (lease->supervisor == SUPERVISOR_STARTING)
        return clock_now() - lease->since < STARTING_ALLOWANCE ? PROCESS_HIDDEN : PROCESS_GONE;
    Lookup found = process_read(lease->supervisor, supervisor);
    bool is_another = supervisor->start != lease->supervisor_start || supervisor->uid != lease->uid;
    return found == PROCESS_FOUND && is_another ? PROCESS_GONE : found;
}

bool lease_awaits_supervisor(const Lease *lease)
{
    Process supervisor;
    if (lease->kept_by != KEPT_BY_LEFTOVERS || lease->has_leftovers || lease->parking.reason)
        return false;
    /* A claim has no job yet, and its supervisor cannot settle it without reading the folder. */
    if (lease->state != LEASE_HELD)
        return false;
    if (lease->supervisor == SUPERVISOR_STARTING)
        return true;
    return lease_find_supervisor(lease, &supervisor) != PROCESS_GONE && supervisor.state != 'T';
}
