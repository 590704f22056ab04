#include "cli/take/detach.h"
#include "base/child.h"
#include "base/files.h"
#include "cli/output.h"
#include "host/supervise.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int to_parent = -1;

bool detach_fork(int failure_status, int *status)
{
    int wait_status;
    Child child = child_fork();
    *status = failure_status;
    if (child.pid < 0) {
        print_message("cannot go into the background: %s; check 'ulimit -a'", strerror(errno));
        return false;
    }
    if (child.pid == 0) {
        to_parent = child.socket;
        close_others(to_parent); /* or whoever reads the caller's pipes would wait for the job */
        return true;
    }
    char left;
    if (read(child.socket, &left, 1) == 1)
        *status = EXIT_SUCCESS;
    else if (waitpid(child.pid, &wait_status, 0) == child.pid)
        *status = exit_status_of(wait_status);
    close(child.socket);
    return false;
}

int detach_open_log(const char *name, char *path, Error *error)
{
    int log = open(name, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
    if (log < 0)
        error_set(error, ERROR_SYSTEM,
                  "cannot write the log %s: %s; give a place for it that you may write to", name,
                  strerror(errno));
    else if (!realpath(name, path))
        text_copy(path, PATH_MAX, name);
    return log;
}

void detach_leave(int log)
{
    setsid(); /* first: whoever reads the output may hang up at once */
    fflush(stdout);
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    close_fd(&null);
    close_fd(&log);
    send(to_parent, "!", 1, MSG_NOSIGNAL); /* that hang-up may have ended the parent */
    close_fd(&to_parent);
}

void detach_stand_back(void)
{
    setsid();
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close_fd(&null);
    close_fd(&to_parent);
}
