#include "lease/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool folder_fail(const char *path, const char *action, Error *error)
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
        folder_fail(path, "open", error);
    return folder;
}

/* Under another name first, so that nobody ever finds it with the wrong mode. */
bool folder_make(const char *path, Error *error)
{
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    if (!mkdtemp(draft))
        return folder_fail(path, "create", error);
    if (chmod(draft, 01777) == 0 && rename(draft, path) == 0)
        return true;
    int cause = errno;
    rmdir(draft);
    bool lost_race = access(path, F_OK) == 0;
    errno = cause;
    return lost_race || folder_fail(path, "create", error);
}
