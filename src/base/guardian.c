#include "base/guardian.h"
#include "base/files.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void guard(const Duty *duty, int socket, int lease)
{
    child_withdraw(duty->name, socket, lease);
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
    *guardian = child_fork();
    if (guardian->pid == 0)
        guard(duty, guardian->socket, lease);
    if (guardian->pid < 0 || recv(guardian->socket, error, sizeof *error, 0) != sizeof *error)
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
