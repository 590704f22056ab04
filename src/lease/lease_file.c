#include "lease/lease_file.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "lease/bell.h"
#include "lease/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PUBLISH_TRIES = 4, LOCK_TRIES = 20 };

static bool write_record(int folder, const Record *record, const Text *text, LeaseFile *file)
{
    const Lease *lease = &record->lease;
    char draft[RECORD_NAME_SIZE];
    uint32_t serial = (uint32_t)random_bits();
    snprintf(draft, sizeof draft, "%s.%08" PRIx32 DRAFT_SUFFIX, lease->id, serial);
    snprintf(file->name, sizeof file->name, "%s.%08" PRIx32 "%s", lease->id, serial,
             lease->state == LEASE_WAITING ? WAITER_SUFFIX : LEASE_SUFFIX);
    /* Private until it is locked, so that nobody else can be holding a lock on it. Then sticky,
     * since systemd-tmpfiles never ages such a file out. */
    file->fd = openat(folder, draft, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file->fd < 0)
        return false;
    if (flock(file->fd, LOCK_EX | LOCK_NB) == 0 && write_all(file->fd, text->data, text->length) &&
        fchmod(file->fd, S_ISVTX | 0644) == 0 &&
        (lease->uid == geteuid() || fchown(file->fd, lease->uid, (gid_t)-1) == 0) &&
        renameat(folder, draft, folder, file->name) == 0)
        return true;
    int cause = errno;
    unlinkat(folder, draft, 0);
    close_fd(&file->fd);
    errno = cause;
    return false;
}

bool lease_begin(const char *path, const Record *record, LeaseFile *file, Error *error)
{
    char buffer[RECORD_SIZE - 256]; /* leaves room for amendments */
    Text text = TEXT(buffer);
    record_format(record, &text);
    *file = NO_LEASE_FILE;
    if (text.overflowed)
        return fail(error, ERROR_IMPOSSIBLE, "leases are nested too deeply; nest fewer");
    COPY(file->folder, path);
    /* The folder can be deleted at any moment. */
    for (int tries = 0; tries < PUBLISH_TRIES; tries++) {
        error->kind = ERROR_NONE;
        int folder = folder_open(path, error);
        if (folder < 0 && (error->kind != ERROR_NONE || !folder_make(path, error))) {
            *file = NO_LEASE_FILE;
            return false;
        }
        bool written = folder >= 0 && write_record(folder, record, &text, file);
        bool vanished = folder < 0 || errno == ENOENT;
        close_fd(&folder);
        if (written)
            return true;
        if (!vanished)
            break;
    }
    *file = NO_LEASE_FILE;
    return folder_fail(path, "write to", error);
}

static void add_path(Text *path, const LeaseFile *file)
{
    text_add(path, "%s/%s", file->folder, file->name);
}

static bool append(int fd, const Text *lines)
{
    if (fd >= 0 &&
        (lines->overflowed || lseek(fd, 0, SEEK_END) + (off_t)lines->length > RECORD_SIZE)) {
        errno = EFBIG; /* readers would take it for dead */
        return false;
    }
    return fd >= 0 && write_all(fd, lines->data, lines->length);
}

bool lease_amend(const LeaseFile *file, const Lease *values, RecordKeys keys, Error *error)
{
    char buffer[RECORD_SIZE], name[PATH_MAX];
    Text lines = TEXT(buffer), path = TEXT(name);
    record_format_keys(values, keys, &lines);
    add_path(&path, file);
    int own =
        file->fd >= 0 ? -1 : open(name, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool amended = append(file->fd >= 0 ? file->fd : own, &lines);
    close_fd(&own);
    return amended || folder_fail(file->folder, "write to", error);
}

bool lease_read(const LeaseFile *file, char *text, Record *record)
{
    text[larger(pread(file->fd, text, RECORD_SIZE, 0), 0)] = '\0';
    bool valid = record_parse(text, record) == RECORD_VALID;
    record->lease.uid = geteuid();
    return valid;
}

bool lease_lock(LeaseFile *file)
{
    char name[PATH_MAX];
    Text path = TEXT(name);
    add_path(&path, file);
    file->fd = open(name, O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    /* A reader has a shared lock for a moment. */
    for (int tries = 0; file->fd >= 0 && tries < LOCK_TRIES; tries++, clock_sleep(MILLISECOND))
        if (flock(file->fd, LOCK_EX | LOCK_NB) == 0)
            return true;
    close_fd(&file->fd);
    return false;
}

static void wake_watcher(const LeaseFile *file)
{
    char id[LEASE_ID_SIZE];
    snprintf(id, sizeof id, "%.*s", (int)strcspn(file->name, "."), file->name);
    if (ends_with(file->name, LEASE_SUFFIX))
        watcher_nudge(id);
}

bool lease_end(LeaseFile *file)
{
    char name[PATH_MAX];
    Text path = TEXT(name);
    add_path(&path, file);
    bool removed = file->name[0] && unlink(name) == 0;
    bool gone = removed || !file->name[0] || errno == ENOENT;
    if (removed) {
        bell_ring(file->folder);
        wake_watcher(file);
    }
    lease_file_close(file);
    return gone;
}

void lease_file_close(LeaseFile *file)
{
    close_fd(&file->fd);
    file->name[0] = '\0';
}

bool lease_file_is_published(const LeaseFile *file)
{
    struct stat status;
    return file->fd >= 0 && fstat(file->fd, &status) == 0 && status.st_nlink > 0;
}
