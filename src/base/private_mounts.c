#include "base/private_mounts.h"
#include "base/child.h"
#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

static bool write_setting(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write_all(fd, text, strlen(text));
    close_fd(&fd);
    return written;
}

static bool enter_user_namespace(void)
{
    char users[32], groups[32];
    snprintf(users, sizeof users, "%u %u 1", (unsigned)geteuid(), (unsigned)geteuid());
    snprintf(groups, sizeof groups, "%u %u 1", (unsigned)getegid(), (unsigned)getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           (write_setting("/proc/self/setgroups", "deny") || errno == ENOENT) &&
           write_setting("/proc/self/uid_map", users) &&
           write_setting("/proc/self/gid_map", groups);
}

/* Root needs no user namespace, and would lose its powers in one. As a slave, the process still
 * sees what is mounted later, and its own mounts reach nobody. */
bool private_mounts_begin(void)
{
    return (unshare(CLONE_NEWNS) == 0 || enter_user_namespace()) &&
           mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0;
}

int private_mounts_try(bool (*change)(const void *context), const void *context)
{
    int cause = ECHILD;
    Child child = child_fork();
    if (child.pid < 0)
        return errno;
    if (child.pid == 0) {
        cause = private_mounts_begin() && change(context) ? 0 : errno;
        _exit(!write_all(child.socket, &cause, sizeof cause));
    }
    if (read(child.socket, &cause, sizeof cause) != sizeof cause)
        cause = ECHILD;
    close(child.socket);
    waitpid(child.pid, NULL, 0);
    return cause;
}
