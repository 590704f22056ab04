#include "launch/guardian.h"
#include "model/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

void guardian_withdraw(const char *name, int input, int keep)
{
    setsid();
    prctl(PR_SET_NAME, name);
    dup2(input, STDIN_FILENO);
    int null = open("/dev/null", O_WRONLY);
    dup2(null, STDOUT_FILENO);
    dup2(null, STDERR_FILENO);
    close_others(keep);
}

static _Noreturn void guard(const Duty *duty, int socket, int lease)
{
    guardian_withdraw(duty->name, socket, lease);
    /* Schedulers send these to every process of a job, and then there is still work to do. */
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    Error error = {0};
    if (!duty->begin || duty->begin(duty->context, &error))
        error.kind = ERROR_NONE;
    send(STDIN_FILENO, &error, sizeof error, MSG_NOSIGNAL);
    if (recv(STDIN_FILENO, &(char){0}, 1, 0) != 1)
        duty->end(duty->context);
    _exit(EXIT_SUCCESS);
}

bool guardian_start(Guardian *guardian, const Duty *duty, int lease, Error *error)
{
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0)
        guard(duty, ends[1], lease);
    close_fd(&ends[1]);
    *guardian = (Guardian){pid, ends[0]};
    if (pid < 0 || recv(ends[0], error, sizeof *error, 0) != sizeof *error)
        return fail(error, ERROR_SYSTEM,
                    "cannot start a process to watch over the job; check 'ulimit -a'");
    return error->kind == ERROR_NONE;
}

void guardian_finish(Guardian *guardian, bool excused)
{
    if (excused)
        send(guardian->socket, "!", 1, MSG_NOSIGNAL);
    close_fd(&guardian->socket);
    while (guardian->pid > 0 && waitpid(guardian->pid, NULL, 0) < 0 && errno == EINTR)
        ;
    guardian->pid = 0;
}
