#include "supervisor/held_lease.h"
#include "base/clock.h"
#include "base/debug.h"
#include "base/files.h"
#include "base/lock.h"
#include "lease/liveness.h"
#include "lease/release.h"
#include "lease/user_folder.h"
#include "lease/wakeup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A batch may delete a thousand records in a second, and each would wake every supervisor. */
#define BETWEEN_WATCHES (100 * MILLISECOND)

/* The last good record stays if this reading fails. */
static bool read_record(HeldLease *held)
{
    char text[RECORD_SIZE + 1];
    Record trial;
    return lease_read(&held->file, text, &trial) &&
           lease_read(&held->file, held->text, &held->record);
}

bool held_open(HeldLease *held, Session *session, const LeaseFile *file)
{
    held->session = session;
    session_set_awaited(session, true);
    held->file = *file;
    held->has_lock = true;
    held->meter.count = 0;
    held->meter.peak_memory = UNKNOWN;
    held->asked_at = held->allowance = held->watched_at = held->readings = 0;
    held->wakeups = held->folder = held->moving_lock = -1;
    held->is_superseded = held->has_had_turn = false;
    held->unwritten[0] = '\0';
    return lease_read(&held->file, held->text, &held->record);
}

void held_begin_metering(HeldLease *held, const Lease *lease)
{
    int64_t peak_memory = held->meter.peak_memory;
    meter_begin(&held->meter, &held->session->config, lease);
    held->meter.peak_memory = lease->began ? peak_memory : UNKNOWN;
    held->read_at = lease->since + SECOND;
    held->pause = SECOND;
}

void held_attend(HeldLease *held, int64_t since)
{
    Lease metered = held->record.lease;
    held->wakeups = supervisor_wakeup_listen(metered.id);
    if (metered.kind == LEASE_RESERVATION)
        flock(held->file.fd, LOCK_UN); /* only its deadline is to keep it */
    if (since > metered.since) {
        metered.since = since;
        metered.waited = 0;
    }
    if (!lease_is_away(&metered) && metered.parking.reason != PARKED_FOR_TURN)
        held_begin_metering(held, &metered);
}

static bool write_reports(HeldLease *held, Error *error)
{
    Text lines = {.data = held->unwritten, .length = strlen(held->unwritten)};
    if (lines.length && !lease_append(&held->file, &lines, error))
        return false;
    held->unwritten[0] = '\0';
    return true;
}

bool held_amend(HeldLease *held, const Lease *values, RecordKeys keys, Error *error)
{
    bool amended = write_reports(held, error) && lease_amend(&held->file, values, keys, error);
    read_record(held);
    return amended;
}

void held_report(HeldLease *held, const Lease *values, RecordKeys keys)
{
    if (held_amend(held, values, keys, &(Error){0}))
        return;
    size_t length = strlen(held->unwritten);
    Text lines = text_over(held->unwritten + length, sizeof held->unwritten - length);
    record_format_keys(values, keys, &lines);
    if (lines.overflowed)
        held->unwritten[length] = '\0';
}

/* A job has two supervisors only if the first was wrongly taken for dead. */
static void claim_record(HeldLease *held)
{
    const Lease *lease = &held->record.lease;
    Process other, self;
    if (lease->supervisor == getpid())
        return;
    held->is_superseded =
        held->moving_lock < 0 && lease_find_supervisor(lease, &other) == PROCESS_FOUND;
    if (held->is_superseded || process_read(getpid(), &self) != PROCESS_FOUND)
        return;
    held_amend(held, &(Lease){.supervisor = self.pid, .supervisor_start = self.start},
               KEY(SUPERVISOR) | KEY(SUPERVISOR_START), &(Error){0});
}

HeldStatus held_refresh(HeldLease *held)
{
    RecordFate fate = lease_file_fate(&held->file);
    write_reports(held, &(Error){0});
    read_record(held);
    if (fate == RECORD_ENDED ||
        record_has_expired(&held->record, clock_now(), &held->session->identity))
        return HELD_ENDED;
    if (fate == RECORD_DELETED)
        return HELD_DELETED;
    claim_record(held);
    return HELD_GOES_ON;
}

bool held_take_record(HeldLease *held)
{
    held->has_lock = true;
    held->unwritten[0] = '\0';
    return read_record(held);
}

bool held_write_again(HeldLease *held)
{
    LeaseFile next;
    if (!lease_begin(held->file.folder, &held->record, &next, &(Error){0})) {
        char place[sizeof held->file.folder];
        const char *folder = held->file.folder;
        snprintf(place, sizeof place, "%.*s", (int)(basename(folder) - folder), folder);
        return access(place, F_OK) == 0;
    }
    debug_log("job %s: its record was deleted, and is now %s", held->record.lease.id, next.name);
    if (lease_file_fate(&held->file) == RECORD_ENDED) { /* by its holder, just now */
        lease_end(&next);
        return false;
    }
    lease_file_close(&held->file);
    held->file = next;
    held_take_record(held);
    if (held->record.lease.kind == LEASE_RESERVATION)
        flock(held->file.fd, LOCK_UN);
    return true;
}

/* It is dnotify, since a user has few instances of inotify, and closing one is slow. */
int64_t held_watch_folder(HeldLease *held, bool has_fired)
{
    if (has_fired)
        close_fd(&held->folder);
    if (held->folder >= 0)
        return FOREVER;
    if (held->watched_at && clock_now() < held->watched_at + BETWEEN_WATCHES)
        return held->watched_at + BETWEEN_WATCHES;
    held->watched_at = clock_now();
    held->folder = open(held->file.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fcntl(held->folder, F_NOTIFY, DN_DELETE);
    return FOREVER;
}

static void name_moving_lock(const HeldLease *held, char name[RECORD_NAME_SIZE])
{
    snprintf(name, RECORD_NAME_SIZE, "%s.supervisor", held->record.lease.id);
}

bool held_take_moving_lock(HeldLease *held)
{
    if (held->moving_lock >= 0)
        return true;
    char name[RECORD_NAME_SIZE];
    name_moving_lock(held, name);
    int folder = user_folder_make(held->file.folder);
    held->moving_lock =
        openat(folder, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_ISVTX | 0600);
    close_fd(&folder);
    if (held->moving_lock >= 0 && !lock_within(held->moving_lock, SECOND)) {
        held->is_superseded = true;
        close_fd(&held->moving_lock);
    }
    return held->moving_lock >= 0;
}

static void drop_moving_lock(HeldLease *held)
{
    if (held->moving_lock < 0)
        return;
    char name[RECORD_NAME_SIZE];
    name_moving_lock(held, name);
    int folder = user_folder_open(held->file.folder, geteuid());
    unlinkat(folder, name, 0);
    close_fd(&folder);
    close_fd(&held->moving_lock);
}

bool held_is_locked_by_others(HeldLease *held)
{
    if (held->has_lock) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", held->file.fd);
        int unlocked = open(path, O_RDWR | O_APPEND | O_CLOEXEC);
        close_fd(&held->file.fd);
        held->file.fd = unlocked;
        held->has_lock = false;
    }
    bool is_locked = flock(held->file.fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    flock(held->file.fd, LOCK_UN);
    return is_locked;
}

/* A reservation would shut a booking's people out. */
static int64_t end_of_linger(const Lease *lease, const PlanInput *input)
{
    int64_t until = input->now + lease->linger;
    for (size_t i = 0; i < input->calendar_count; i++)
        if (!input->calendar[i]->drains && leases_have_common_gpu(input->calendar[i], lease))
            until = smaller(until, input->calendar[i]->since);
    return until;
}

static bool has_all_gpus_of(const Lease *lease, const Lease *other)
{
    char uuid[UUID_SIZE];
    for (const char *rest = other->uuids; text_next_entry(&rest, uuid, sizeof uuid);)
        if (!text_has_word(lease->uuids, uuid))
            return false;
    return true;
}

static bool is_earlier_linger(const Lease *other, const Lease *lease)
{
    return other->uid == lease->uid && other->kind == LEASE_RESERVATION && other->linger &&
           same(other->parents, lease->parents) && !lease_is(other, lease);
}

/* A kernel that restarts draws on the reservation of its last run, and leaves only one behind. */
bool held_linger(HeldLease *held)
{
    const Lease *lease = &held->record.lease;
    const Store *store = &held->session->store;
    if (!lease->linger || lease->kind != LEASE_JOB || lease->parking.reason ||
        lease->parking.turns || !lease_file_is_published(&held->file))
        return false;
    session_read_leases(held->session, SCAN_NO_WAITERS, &(Error){0});
    PlanInput input = session_input(held->session);
    Lease reservation = {
        .kind = LEASE_RESERVATION, .since = input.now, .until = end_of_linger(lease, &input)};
    for (size_t i = 0; i < store->live_count; i++) {
        const Lease *other = store->live[i];
        if (is_earlier_linger(other, lease) && has_all_gpus_of(other, lease) &&
            other->until >= reservation.until)
            return false;
    }
    /* The same record becomes the reservation, so that no waiter can come between the two. */
    const RecordKeys keys = KEY(KIND) | KEY(PID) | KEY(START) | KEY(SINCE) | KEY(UNTIL) |
                            KEY(LIMIT) | KEY(GRACE) | KEY(WAITED) | KEY(SUPERVISED) |
                            KEY(SUPERVISOR) | KEY(CHILD) | KEY(LEFTOVERS);
    if (reservation.until <= input.now ||
        !lease_amend(&held->file, &reservation, keys, &(Error){0}))
        return false;
    for (size_t i = 0; i < store->live_count; i++) {
        const Lease *other = store->live[i];
        if (is_earlier_linger(other, lease) && has_all_gpus_of(lease, other) &&
            other->until <= reservation.until)
            lease_release(store, other->id, &(Error){0});
    }
    wake_all_waiters(held->file.folder);
    return true;
}

void held_close(HeldLease *held)
{
    const Lease *lease = &held->record.lease;
    lease_file_close(&held->file);
    session_set_awaited(held->session, false);
    close_fd(&held->wakeups);
    close_fd(&held->folder);
    if (held->asked_at)
        driver_abandon(&held->session->driver);
    held->asked_at = 0;
    if (held->is_superseded)
        return;
    drop_moving_lock(held);
    meter_end(&held->meter, smaller(clock_now(), lease->until ? lease->until : FOREVER));
}
