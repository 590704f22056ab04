#include "host/remote.h"
#include "base/files.h"
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_REPLY = 4 << 20, READ_SIZE = 16384 };

/* Also keeps it harmless where ssh pastes it into a ProxyCommand. */
static bool is_host_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._-@:%", *at))
            return false;
    return name[0] && name[0] != '-' && !strstr(name, "@-");
}

bool remotes_parse(const char *list, Remotes *remotes, Error *error)
{
    *remotes = (Remotes){.at = calloc(MOST_HOSTS, sizeof(Remote))};
    if (!remotes->at)
        return fail_no_memory(error);
    for (; list; list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL) {
        if (remotes->count == MOST_HOSTS)
            return fail(error, ERROR_USAGE, "--hosts: name at most %d hosts", MOST_HOSTS);
        Remote *remote = &remotes->at[remotes->count++];
        size_t length = strcspn(list, ",");
        *remote = (Remote){.output.fd = -1, .errors.fd = -1, .status = UNKNOWN};
        snprintf(remote->host, sizeof remote->host, "%.*s", (int)length, list);
        if (length >= sizeof remote->host || !is_host_name(remote->host))
            return fail(error, ERROR_USAGE,
                        "--hosts: '%.80s' is not a host name; write a list like node1,me@node2, "
                        "and put options into ~/.ssh/config",
                        remote->host);
    }
    return true;
}

/* Returns the end for the child. */
static int open_stream(Stream *stream)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    stream->fd = ends[0];
    return ends[1];
}

static int spawn_ssh(Remote *remote, const char *command, int output, int errors)
{
    /* Several hosts cannot all ask for a password at once. OpenSSH knows RemoteCommand only
     * since 7.6. */
    const char *words[] = {"ssh",
                           "-Tx",
                           "-oBatchMode=yes",
                           "-oClearAllForwardings=yes",
                           "-oIgnoreUnknown=*",
                           "-oRemoteCommand=none",
                           "--",
                           remote->host,
                           command,
                           NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    int cause = posix_spawnp(&remote->pid, "ssh", &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

void remotes_start(Remotes *remotes, const char *command)
{
    for (Remote *remote = remotes->at; remote < remotes->at + remotes->count; remote++) {
        int output = open_stream(&remote->output), errors = open_stream(&remote->errors);
        int cause = output < 0 || errors < 0 ? errno : spawn_ssh(remote, command, output, errors);
        close_fd(&output);
        close_fd(&errors);
        if (cause) {
            remote->pid = 0;
            snprintf(remote->failure, sizeof remote->failure, "cannot start ssh: %s; %s",
                     strerror(cause), cause == ENOENT ? "install it" : "check 'ulimit -a'");
        }
    }
}

static void finish(Remote *remote)
{
    remote->pid = 0;
    close_fd(&remote->output.fd);
    close_fd(&remote->errors.fd);
}

void remote_abandon(Remote *remote, const char *why)
{
    if (!remote->pid)
        return;
    if (waitpid(remote->pid, NULL, WNOHANG) == 0) {
        kill(remote->pid, SIGKILL);
        waitpid(remote->pid, NULL, 0);
    }
    COPY(remote->failure, why);
    finish(remote);
}

/* False if there is too much. */
static bool drain(Stream *stream)
{
    while (stream->fd >= 0) {
        char *grown = stream->length < LONGEST_REPLY
                          ? realloc(stream->data, stream->length + READ_SIZE + 1)
                          : NULL;
        if (!grown)
            return false;
        stream->data = grown;
        ssize_t length = read(stream->fd, grown + stream->length, READ_SIZE);
        stream->length += (size_t)larger(length, 0);
        grown[stream->length] = '\0';
        if (length < 0 && errno == EAGAIN)
            break;
        if (length <= 0)
            close_fd(&stream->fd);
    }
    return true;
}

/* It is over when ssh ends: a shared connection's master keeps the pipes open for long after. */
static void attend(Remote *remote)
{
    int status = 0;
    pid_t ended = waitpid(remote->pid, &status, WNOHANG);
    if (ended > 0 && WIFEXITED(status))
        remote->status = WEXITSTATUS(status);
    if (!drain(&remote->output) || !drain(&remote->errors))
        remote_abandon(remote, "its reply is too long to be gpuset's");
    else if (ended != 0)
        finish(remote);
}

size_t remotes_wait(Remotes *remotes, int64_t until)
{
    for (;;) {
        struct pollfd watches[2 * MOST_HOSTS];
        size_t before = 0, running = 0;
        int64_t nap = 100 * MILLISECOND;
        for (Remote *remote = remotes->at; remote < remotes->at + remotes->count; remote++) {
            before += remote->pid != 0;
            if (remote->pid)
                attend(remote);
            if (!remote->pid)
                continue;
            watches[2 * running] = (struct pollfd){.fd = remote->output.fd, .events = POLLIN};
            watches[2 * running++ + 1] = (struct pollfd){.fd = remote->errors.fd, .events = POLLIN};
            nap = remote->output.fd < 0 ? 5 * MILLISECOND : nap; /* it is about to end */
        }
        if (!running || running < before || clock_now() >= until)
            return running;
        poll(watches, 2 * running, clock_milliseconds_until(smaller(until, clock_now() + nap)));
    }
}

void remotes_close(Remotes *remotes)
{
    for (size_t i = 0; i < remotes->count; i++) {
        remote_abandon(&remotes->at[i], "");
        finish(&remotes->at[i]);
        free(remotes->at[i].output.data);
        free(remotes->at[i].errors.data);
    }
    free(remotes->at);
}
