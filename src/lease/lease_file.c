#include "lease/lease_file.h"
#include "base/files.h"
#include "base/hash.h"
#include "lease/bell.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PUBLISH_TRIES = 4 };

static bool fail_folder(const char *path, const char *action, Error *error)
{
    const char *way_out = "have the administrator make it a local folder of mode 1777";
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)
        way_out = "free some space there";
    else if (errno == EMFILE || errno == ENFILE)
        way_out = "raise 'ulimit -n'";
    return fail(error, ERROR_SYSTEM,
                "cannot %s the state folder %s: %s; %s, or point GPUSET_STATE_DIR at one that all "
                "users share",
                action, path, strerror(errno), way_out);
}

int folder_open(const char *path, Error *error)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat link;
    if (folder < 0 && errno != ENOENT && lstat(path, &link) == 0 && S_ISLNK(link.st_mode)) {
        if (link.st_uid != 0 && link.st_uid != geteuid()) {
            error_set(error, ERROR_SYSTEM,
                      "the state folder %s is another user's symbolic link; have the administrator "
                      "replace it with a folder of mode 1777",
                      path);
            return -1;
        }
        folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (folder < 0 && errno != ENOENT)
        fail_folder(path, "open", error);
    return folder;
}

/* Under another name first, so that nobody ever finds it with the wrong mode. */
static bool make_folder(const char *path, Error *error)
{
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    if (!mkdtemp(draft))
        return fail_folder(path, "create", error);
    if (chmod(draft, 01777) == 0 && rename(draft, path) == 0)
        return true;
    int cause = errno;
    rmdir(draft);
    bool lost_race = access(path, F_OK) == 0;
    errno = cause;
    return lost_race || fail_folder(path, "create", error);
}

static bool write_record(int folder, const Record *record, const Text *text, LeaseFile *file)
{
    const Lease *lease = &record->lease;
    char draft[RECORD_NAME_SIZE];
    uint32_t serial = (uint32_t)random_bits();
    snprintf(draft, sizeof draft, "%s.%08" PRIx32 DRAFT_SUFFIX, lease->id, serial);
    snprintf(file->name, sizeof file->name, "%s.%08" PRIx32 "%s", lease->id, serial,
             lease->waiting ? WAITER_SUFFIX : LEASE_SUFFIX);
    /* Private until it is locked, so that nobody else can be holding a lock on it. */
    file->fd = openat(folder, draft, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file->fd < 0)
        return false;
    if (flock(file->fd, LOCK_EX | LOCK_NB) == 0 && write_all(file->fd, text->data, text->length) &&
        fchmod(file->fd, 0644) == 0 &&
        (lease->uid == geteuid() || fchown(file->fd, lease->uid, (gid_t)-1) == 0) &&
        renameat(folder, draft, folder, file->name) == 0)
        return true;
    int cause = errno;
    unlinkat(folder, draft, 0);
    close_fd(&file->fd);
    errno = cause;
    return false;
}

bool folder_publish(const char *path, const Record *record, LeaseFile *file, Error *error)
{
    char buffer[RECORD_SIZE - 256]; /* leaves room for amendments */
    Text text = TEXT(buffer);
    record_format(record, &text);
    *file = NO_LEASE_FILE;
    if (text.length + 1 >= text.size)
        return fail(error, ERROR_IMPOSSIBLE, "leases are nested too deeply; nest fewer");
    /* The folder can be deleted at any moment. */
    for (int tries = 0; tries < PUBLISH_TRIES; tries++) {
        error->kind = ERROR_NONE;
        int folder = folder_open(path, error);
        if (folder < 0 && (error->kind != ERROR_NONE || !make_folder(path, error)))
            return false;
        bool written = folder >= 0 && write_record(folder, record, &text, file);
        bool vanished = folder < 0 || errno == ENOENT;
        close_fd(&folder);
        if (written)
            return true;
        if (!vanished)
            break;
    }
    return fail_folder(path, "write to", error);
}

bool folder_amend(const char *path, int fd, const char *lines, Error *error)
{
    return write_all(fd, lines, strlen(lines)) || fail_folder(path, "write to", error);
}

bool lease_file_is_published(const LeaseFile *file)
{
    struct stat status;
    return file->fd >= 0 && fstat(file->fd, &status) == 0 && status.st_nlink > 0;
}

bool folder_remove(const char *path, const char *name)
{
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s/%s", path, name);
    if (unlink(file) < 0)
        return errno == ENOENT;
    bell_ring(path);
    return true;
}

void folder_withdraw(const char *path, LeaseFile *file)
{
    if (file->fd >= 0)
        folder_remove(path, file->name);
    close_fd(&file->fd);
}
