#include "job/unfinished.h"
#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>

/* For a watcher that is just recording the end. */
#define RECORDER_ALLOWANCE SECOND

static bool is_own_job(const Session *session, const Lease *lease)
{
    return lease->uid == session->identity.uid && lease->kind == LEASE_JOB;
}

const Lease *job_lease(Session *session, const char *id)
{
    Error unknown;
    session_read_leases(session, SCAN_ALL, &unknown);
    const Lease *lease =
        leases_find(session->store.live, session->store.live_count, id, session->identity.uid);
    return lease && is_own_job(session, lease) ? lease : NULL;
}

static bool is_of_this_boot(const Entry *entry, const Identity *self)
{
    return !entry->boot || !entry->boot[0] || !self->boot[0] || same(entry->boot, self->boot);
}

static bool has_process(const Entry *entry, const Identity *self)
{
    return is_of_this_boot(entry, self) && entry->pid_namespace == self->pid_namespace &&
           process_lives((pid_t)entry->pid, entry->start);
}

/* Of a job whose end nobody saw. */
static Entry likely_end(const Entry *entry, const Identity *self)
{
    bool is_lost = !is_of_this_boot(entry, self) ||
                   (entry->started ? entry->kind == ENTRY_BATCH : entry->detached);
    if (entry->started && !is_lost)
        return entry_of_unseen_end(entry);
    return (Entry){.state = is_lost ? STATE_LOST : STATE_CANCELLED, .status = UNKNOWN};
}

static void settle(const History *history, int fd, Entry *entry)
{
    const Identity *self = &history->session->identity;
    if (has_process(entry, self) || (!entry->state && job_lease(history->session, entry->id)) ||
        !lock_within(fd, entry->state ? 0 : RECORDER_ALLOWANCE))
        return;
    Entry latest;
    if (history_read(fd, &latest)) {
        Entry end = likely_end(&latest, self);
        history_finish(history, fd, &end);
        entry_update(entry, &latest);
        entry_update(entry, &end);
    }
    entry_free(&latest);
}

bool unfinished_read(const History *history, const char *id, Entry *entry)
{
    *entry = (Entry){0};
    int fd = history_reopen(history, id);
    bool found = fd >= 0 && history_read(fd, entry);
    if (found)
        settle(history, fd, entry);
    else
        entry_free(entry);
    close_fd(&fd);
    return found;
}

static Entry *find_entry(const Entries *entries, const char *id)
{
    for (size_t i = 0; i < entries->count; i++)
        if (same(entries->at[i].id, id))
            return &entries->at[i];
    return NULL;
}

static bool add_leases(Session *session, Entries *entries, Error *error)
{
    if (!session_read_leases(session, SCAN_ALL, error))
        return false;
    store_read_use(&session->store);
    for (size_t i = 0; i < session->store.live_count; i++) {
        const Lease *lease = session->store.live[i];
        Entry *known = find_entry(entries, lease->id), entry = {0}, told = entry_of_lease(lease);
        if (!is_own_job(session, lease) || (!known && lease->batch[0]))
            continue;
        if (!known)
            entry_update(&entry, &told);
        (known ? known : &entry)->peak_memory = lease->use ? larger(lease->use->peak_memory, 0) : 0;
        if (!known && !entries_add(entries, &entry))
            return fail_no_memory(error);
    }
    return true;
}

bool unfinished_list(const History *history, Entries *entries, Error *error)
{
    int fd = history_open_file(history, UNFINISHED_FOLDER, ".", O_RDONLY | O_DIRECTORY);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    bool whole = true;
    Entry entry;
    for (struct dirent *file; whole && folder && (file = readdir(folder));)
        whole = !unfinished_read(history, file->d_name, &entry) || entries_add(entries, &entry) ||
                fail_no_memory(error);
    if (folder)
        closedir(folder);
    return whole && add_leases(history->session, entries, error);
}

void unfinished_note_parking(Session *session, Entries *entries)
{
    session_read_leases(session, SCAN_ALL, &(Error){0});
    const Store *store = &session->store;
    for (Entry *entry = entries->at; entry < entries->at + entries->count; entry++) {
        const Lease *lease = entry->state ? NULL
                                          : leases_find(store->live, store->live_count, entry->id,
                                                        session->identity.uid);
        if (!lease || !is_own_job(session, lease))
            continue;
        entry->is_parked = lease->parking.reason;
        entry->waits_again = lease->state == LEASE_WAITING;
        entry->yields = lease->parking.yields;
        entry->lends = lease->parking.lend;
    }
}
