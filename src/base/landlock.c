/* Landlock can only allow. So each folder on the way down to the denied files has all of its other
 * entries allowed, one by one. */
#include "base/landlock.h"
#include "base/files.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Old headers lack all of these. */
enum { CALL_CREATE_RULESET = 444, CALL_ADD_RULE = 445, CALL_RESTRICT_SELF = 446 };
enum { RULE_PATH_BENEATH = 1, NO_NEW_PRIVILEGES = 38 };
enum { WRITE_FILE = 1 << 1, READ_FILE = 1 << 2, MOVE_BETWEEN_FOLDERS = 1 << 13 };

typedef struct __attribute__((packed)) {
    uint64_t allowed;
    int32_t fd;
} Rule;

static void allow(int rules, int folder, const char *name)
{
    struct stat status;
    int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISLNK(status.st_mode)) {
        Rule rule = {READ_FILE | WRITE_FILE | (S_ISDIR(status.st_mode) ? MOVE_BETWEEN_FOLDERS : 0),
                     fd};
        syscall(CALL_ADD_RULE, rules, RULE_PATH_BENEATH, &rule, 0);
    }
    close_fd(&fd);
}

static bool allow_all_but(int rules, const char *path, const char *names, bool is_list)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    for (struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (!same(name, ".") && !same(name, "..") &&
            !(is_list ? text_has_word(names, name) : same(names, name)))
            allow(rules, dirfd(folder), name);
    }
    closedir(folder);
    return true;
}

bool landlock_deny(const char *folder, const char *names)
{
    /* The first Landlock lacks the last right, and refuses it here. It would forbid such moves. */
    uint64_t handled = READ_FILE | WRITE_FILE | MOVE_BETWEEN_FOLDERS;
    int rules = (int)syscall(CALL_CREATE_RULESET, &handled, sizeof handled, 0);
    bool done = rules >= 0;
    for (const char *slash = folder; done && *slash; slash = strchrnul(slash + 1, '/')) {
        char above[PATH_MAX], next[NAME_MAX + 1];
        text_copy(above, (size_t)(slash - folder) + 2, folder);
        text_copy(next, strcspn(slash + 1, "/") + 1, slash + 1);
        done = allow_all_but(rules, above, next, false);
    }
    done = done && allow_all_but(rules, folder, names, true) &&
           prctl(NO_NEW_PRIVILEGES, 1L, 0L, 0L, 0L) == 0 &&
           syscall(CALL_RESTRICT_SELF, rules, 0) == 0;
    close_fd(&rules);
    return done;
}
