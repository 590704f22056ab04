#include "lease/store.h"
#include "base/array.h"
#include "base/debug.h"
#include "base/files.h"
#include "base/units.h"
#include "lease/folder.h"
#include "lease/liveness.h"
#include "lease/progress.h"
#include "lease/use.h"
#include "plan/names.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each scan of changes reads this many unchanged waiters again, unless it has only just done so. */
enum { MOST_RECHECKED = 16 };
#define RECHECK_AFTER (100 * MILLISECOND)
#define SUPERVISOR_ALLOWANCE (3 * SECOND)
#define SUPERVISOR_POLL (MILLISECOND / 20)

typedef struct {
    Record record; /* first, so that a Lease leads back here */
    char name[RECORD_NAME_SIZE];
    bool located;
    LeaseUse *use;
    int64_t read_at;
    off_t size; /* records only ever grow */
    char texts[];
} Stored;

struct StoreEntry {
    char name[RECORD_NAME_SIZE];
    Stored *stored; /* NULL for a dead record */
    bool is_new;
    bool is_unknown;
};

typedef enum { READ_ALIVE, READ_DEAD, READ_UNKNOWN, READ_FAILED } ReadResult;

/* Each waiter of a long queue keeps all of the records, so only what they point to is kept. */
static Stored *remember(Record *record, const char *name, int64_t read_at, off_t size)
{
    Stored *stored = calloc(1, sizeof(Stored) + record_move_texts(record, NULL));
    if (!stored)
        return NULL;
    record_move_texts(record, stored->texts);
    stored->record = *record;
    COPY(stored->name, name);
    stored->read_at = read_at;
    stored->size = size;
    return stored;
}

static void forget(Stored *stored)
{
    if (stored)
        free(stored->use);
    free(stored);
}

static bool fail_reading(const Store *store, Error *error)
{
    return fail(error, ERROR_SYSTEM,
                "cannot read the state folder %s: %s; check the disk and 'ulimit -a'", store->path,
                strerror(errno));
}

/* An error that is ours, and not the file's, must not make a lease look dead. */
static ReadResult result_of_errno(void)
{
    bool no_record = errno == ENOENT || errno == ELOOP || errno == EACCES || errno == ENXIO ||
                     errno == EISDIR || errno == EAGAIN || errno == ESPIPE;
    return no_record ? READ_DEAD : READ_FAILED;
}

static bool is_record_name(const char *name)
{
    return strlen(name) < RECORD_NAME_SIZE &&
           (ends_with(name, LEASE_SUFFIX) || ends_with(name, WAITER_SUFFIX) ||
            ends_with(name, BOOKING_SUFFIX));
}

static bool is_named_right(const Lease *lease, const char *name)
{
    return starts_with(name, lease->id) && name[strlen(lease->id)] == '.' &&
           ends_with(name, record_suffix(lease));
}

static ReadResult read_open(const Store *store, int folder, int fd, const char *name,
                            Stored **stored)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return READ_FAILED;
    if (!S_ISREG(status.st_mode) || status.st_nlink == 0 || status.st_size > RECORD_SIZE)
        return READ_DEAD;
    /* The lock before the text: once the lock is gone, the text is final. */
    int64_t now = clock_now();
    bool locked = flock(fd, LOCK_SH | LOCK_NB) < 0;
    if (locked && errno != EWOULDBLOCK)
        return READ_FAILED;
    char text[RECORD_SIZE + 1];
    ssize_t length = pread(fd, text, RECORD_SIZE, 0);
    if (length < 0)
        return READ_FAILED;
    text[length] = '\0';
    Record record;
    RecordParse parsed = record_parse(text, &record);
    bool valid = parsed == RECORD_VALID && is_named_right(&record.lease, name);
    record.lease.uid = status.st_uid;
    record.lease.changed_at = status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec;
    if (valid && record_is_alive(&record, locked, now, store->self)) {
        *stored = remember(&record, name, now, length);
        return *stored ? READ_ALIVE : READ_FAILED;
    }
    if (status.st_uid == store->self->uid && parsed != RECORD_UNKNOWN &&
        (valid ? record_is_litter(&record, now, store->self) : !locked)) {
        record_mark_ended(fd); /* or its supervisor would write it again */
        unlinkat(folder, name, 0);
    }
    return parsed == RECORD_UNKNOWN ? READ_UNKNOWN : READ_DEAD;
}

static ReadResult read_record(Store *store, int folder, const char *name, Stored **stored)
{
    *stored = NULL;
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    ReadResult result = fd < 0 ? result_of_errno() : read_open(store, folder, fd, name, stored);
    /* A job that ends between the look at its lock and that at its process has no leftovers. Nor
     * has one whose supervisor is just ending its lease, so that the next command finds the card
     * free. That supervisor may finish between two looks, so one more look follows the wait. */
    bool awaited = true;
    for (int64_t pause = 0; *stored && (*stored)->record.lease.kept_by == KEPT_BY_LEFTOVERS;
         pause += SUPERVISOR_POLL) {
        if (!store->patient_until)
            store->patient_until = clock_now() + SUPERVISOR_ALLOWANCE;
        bool awaits = !store->is_awaited && clock_now() < store->patient_until &&
                      lease_awaits_supervisor(&(*stored)->record.lease);
        if (!awaited && !awaits)
            break;
        if (awaits && !pause)
            debug_log("waiting for the supervisor of %s, whose job has ended", name);
        awaited = awaits;
        clock_sleep(awaits ? pause : 0);
        free(*stored);
        *stored = NULL;
        result = read_open(store, folder, fd, name, stored);
    }
    close_fd(&fd);
    return result;
}

static bool refresh(Store *store, int folder, StoreEntry *entry)
{
    Stored *read;
    ReadResult result = read_record(store, folder, entry->name, &read);
    if (result == READ_FAILED)
        return false;
    forget(entry->stored);
    entry->stored = read;
    entry->is_new = false;
    entry->is_unknown = result == READ_UNKNOWN;
    store->found_dead |= result == READ_DEAD;
    return true;
}

/* A writer whose draft is swept by mistake just writes another. */
static void sweep_draft(const Store *store, int folder, const char *name)
{
    struct stat status;
    pid_t pid = (pid_t)strtol(name, NULL, 10);
    if (pid > 0 && kill(pid, 0) < 0 && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_uid == store->self->uid)
        unlinkat(folder, name, 0);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const StoreEntry *)a)->name, ((const StoreEntry *)b)->name);
}

static bool list_names(const Store *store, DIR *folder, StoreEntry **entries, size_t *count)
{
    for (struct dirent *file; (errno = 0, file = folder ? readdir(folder) : NULL);) {
        const char *name = file->d_name;
        if (ends_with(name, DRAFT_SUFFIX))
            sweep_draft(store, dirfd(folder), name);
        if (!is_record_name(name))
            continue;
        StoreEntry entry = {.is_new = true};
        COPY(entry.name, name);
        if (!ARRAY_APPEND(*entries, *count, &entry))
            return false;
    }
    return errno == 0 || errno == ENOENT;
}

static void forget_entries(Store *store)
{
    for (size_t i = 0; i < store->entry_count; i++)
        forget(store->entries[i].stored);
    free(store->entries);
    store->entries = NULL;
    store->entry_count = store->live_count = store->calendar_count = 0;
}

/* Names are never reused, so what was learnt of one stays true. */
static bool relist(Store *store, DIR *folder)
{
    StoreEntry *entries = NULL;
    size_t count = 0;
    if (!list_names(store, folder, &entries, &count)) {
        free(entries);
        return false;
    }
    if (count)
        qsort(entries, count, sizeof *entries, by_name);
    for (size_t now = 0, old = 0; now < count && old < store->entry_count;) {
        int order = by_name(&entries[now], &store->entries[old]);
        if (order == 0) {
            entries[now] = store->entries[old];
            store->entries[old].stored = NULL;
        }
        now += order <= 0;
        old += order >= 0;
    }
    forget_entries(store);
    store->entries = entries;
    store->entry_count = count;
    return true;
}

static int by_arrival(const void *a, const void *b)
{
    return lease_compare_arrival(*(Lease *const *)a, *(Lease *const *)b);
}

static bool is_due(int folder, const Stored *stored, ScanDepth depth)
{
    const Lease *lease = &stored->record.lease;
    if (depth == SCAN_ALL || lease->state != LEASE_WAITING)
        return true;
    struct stat status;
    return depth == SCAN_CHANGES &&
           (lease->stopped || fstatat(folder, stored->name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            status.st_size != stored->size);
}

/* A waiter that is killed or stopped leaves its file as it was. */
static bool recheck_some_waiters(Store *store, int folder)
{
    int64_t stale = clock_now() - RECHECK_AFTER;
    int checked = 0;
    for (size_t i = 0; i < store->entry_count && checked < MOST_RECHECKED; i++) {
        StoreEntry *entry = &store->entries[store->next_checked++ % store->entry_count];
        if (!entry->stored || entry->stored->read_at > stale)
            continue;
        checked++;
        if (!refresh(store, folder, entry))
            return false;
    }
    return true;
}

static bool read_entries(Store *store, int folder, ScanDepth depth, bool only_new)
{
    for (size_t i = 0; i < store->entry_count; i++) {
        StoreEntry *entry = &store->entries[i];
        bool due =
            entry->is_new || (!only_new && entry->stored && is_due(folder, entry->stored, depth));
        due &= depth != SCAN_NO_WAITERS || !ends_with(entry->name, WAITER_SUFFIX);
        if (due && !refresh(store, folder, entry))
            return false;
    }
    return only_new || depth != SCAN_CHANGES || recheck_some_waiters(store, folder);
}

/* A waiter whose request changes, and a job that starts or is parked or restored, go on in a new
 * record, which is written before the old one goes. So a record that is found dead may have a
 * successor that the listing lacks. */
static bool read_folder(Store *store, DIR *folder, int fd, ScanDepth depth)
{
    for (int listings = 1;; listings++) {
        store->found_dead = false;
        if (!relist(store, folder) || !read_entries(store, fd, depth, listings > 1))
            return false;
        if (!store->found_dead || listings == MOST_LISTINGS)
            return true;
        rewinddir(folder);
    }
}

static bool is_in_calendar(const Lease *lease)
{
    return lease->state != LEASE_WAITING && (lease->drains || lease->booked_from);
}

static bool list_live(Store *store)
{
    const Lease **live = realloc(store->live, 2 * (store->entry_count + 1) * sizeof(Lease *));
    if (!live)
        return false;
    store->live = live;
    store->calendar = live + store->entry_count + 1;
    store->unknown_count = 0;
    for (size_t i = 0; i < store->entry_count; i++) {
        const Stored *stored = store->entries[i].stored;
        store->unknown_count += store->entries[i].is_unknown;
        if (stored && is_in_calendar(&stored->record.lease))
            store->calendar[store->calendar_count++] = &stored->record.lease;
        else if (stored)
            live[store->live_count++] = &stored->record.lease;
    }
    qsort(live, store->live_count, sizeof(Lease *), by_arrival);
    return true;
}

/* Both tickets of a waiter have its time of arrival, so they are neighbours in the list. */
static void hide_replaced_tickets(Store *store)
{
    for (size_t i = 1; i < store->live_count; i++) {
        const Lease *one = store->live[i - 1], *other = store->live[i];
        if (one->state != LEASE_WAITING || other->state != LEASE_WAITING || !lease_is(one, other))
            continue;
        store->live[i] = one->changed_at > other->changed_at ? one : other;
        store->live[i - 1] = NULL;
    }
}

static void hide_claimers_tickets(Store *store)
{
    for (size_t i = 0; i < store->live_count; i++) {
        const Lease *lease = store->live[i];
        for (size_t j = 0; lease && lease->state != LEASE_WAITING && !lease_is_away(lease) &&
                           j < store->live_count;
             j++)
            if (j != i && store->live[j] && store->live[j]->state == LEASE_WAITING &&
                lease_is(store->live[j], lease))
                store->live[j] = NULL;
    }
}

/* A waiter that claims, or that replaces its ticket, has two records for a moment. */
static void count_waiters_once(Store *store)
{
    hide_replaced_tickets(store);
    hide_claimers_tickets(store);
    size_t kept = 0;
    for (size_t i = 0; i < store->live_count; i++)
        if (store->live[i])
            store->live[kept++] = store->live[i];
    store->live_count = kept;
}

bool store_scan(Store *store, ScanDepth depth, Error *error)
{
    error->kind = ERROR_NONE;
    store->live_count = store->calendar_count = 0;
    store->patient_until = 0;
    int fd = folder_open(store->path, error);
    if (error->kind != ERROR_NONE)
        return false;
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    bool scanned = (folder || fd < 0) && read_folder(store, folder, fd, depth) && list_live(store);
    if (scanned) {
        count_waiters_once(store);
    } else {
        fail_reading(store, error);
        store->live_count = store->calendar_count = 0;
    }
    if (folder)
        closedir(folder);
    else
        close_fd(&fd);
    return scanned;
}

void store_locate(Store *store, const Snapshot *snapshot, bool anew)
{
    for (size_t i = 0; i < store->entry_count; i++) {
        Stored *stored = store->entries[i].stored;
        if (stored && (anew || !stored->located)) {
            Lease *lease = &stored->record.lease;
            lease->gpus = snapshot_find_uuids(snapshot, lease->uuids);
            if (is_in_calendar(lease)) /* a card may have been split since */
                lease->gpus = with_instances(snapshot, lease->gpus) |
                              snapshot_find_repartitioned(snapshot, lease->uuids);
            lease->parking.home_gpus = lease_is_away(lease)
                                           ? snapshot_find_uuids(snapshot, lease->parking.home)
                                           : lease->gpus;
            stored->located = true;
        }
    }
}

static const char *file_name(const Lease *lease)
{
    return ((const Stored *)lease)->name;
}

LeaseFile store_file_of(const Store *store, const Lease *lease)
{
    LeaseFile file = NO_LEASE_FILE;
    COPY(file.folder, store->path);
    COPY(file.name, file_name(lease));
    return file;
}

const Lease *store_own_lease(const Store *store, const char *id)
{
    return leases_find_own(store->live, store->live_count, id, store->self->uid);
}

const Lease *store_find(const Store *store, const char *id)
{
    const Lease *lease = leases_find(store->live, store->live_count, id, store->self->uid);
    return lease ? lease
                 : leases_find(store->calendar, store->calendar_count, id, store->self->uid);
}

bool store_still_waits(Store *store, const Lease *waiter)
{
    Error ignored;
    Stored *stored = NULL;
    int folder = folder_open(store->path, &ignored);
    bool waits = folder >= 0 &&
                 read_record(store, folder, file_name(waiter), &stored) == READ_ALIVE &&
                 !stored->record.lease.stopped;
    free(stored);
    close_fd(&folder);
    return waits;
}

static bool is_harmless(const Store *store, const char *name, const char *const *own,
                        size_t own_count)
{
    if (!is_record_name(name))
        return true;
    for (size_t i = 0; i < own_count; i++)
        if (same(name, own[i]))
            return true;
    StoreEntry key;
    COPY(key.name, name);
    const StoreEntry *entry =
        store->entries ? bsearch(&key, store->entries, store->entry_count, sizeof key, by_name)
                       : NULL;
    return entry && !entry->is_unknown && !entry->is_new &&
           (!entry->stored || entry->stored->record.lease.state == LEASE_HELD);
}

bool store_is_calm(const Store *store, const char *const *own, size_t own_count)
{
    DIR *folder = opendir(store->path);
    bool calm = folder;
    for (struct dirent *file; calm && (errno = 0, file = readdir(folder));)
        calm = is_harmless(store, file->d_name, own, own_count);
    calm &= errno == 0;
    if (folder)
        closedir(folder);
    return calm;
}

void store_read_use(Store *store)
{
    for (size_t i = 0; i < store->entry_count; i++) {
        Stored *stored = store->entries[i].stored;
        if (!stored)
            continue;
        Lease *lease = &stored->record.lease;
        free(stored->use);
        lease->use = stored->use = lease->state == LEASE_HELD
                                       ? use_read_current(store->path, lease->uid, lease->id)
                                       : NULL;
        if (lease_id_is_valid(lease->batch))
            lease->progress = progress_read(store->path, lease->uid, lease->batch);
    }
}

void store_close(Store *store)
{
    forget_entries(store);
    free(store->live);
    store->live = NULL;
}
