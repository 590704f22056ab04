#include "batch/worker.h"
#include "base/child.h"
#include "base/exec.h"
#include "base/files.h"
#include "base/variables.h"
#include "host/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOG, LEASE, DESCRIPTORS };
enum { LEASE_KEPT_MS = 100 };

typedef struct {
    Attempt attempt;
    LeaseFile lease;
    size_t variable_count;
    /* The command, then each NAME=VALUE, each ending in NUL. Only the part in use is sent. */
    char strings[LONGEST_COMMAND + 4 * GPU_LIST_SIZE];
} Order;

static int spawn(const Supervisor *supervisor, const char *shell, const char *command,
                 char *const *environment, int log, pid_t *job)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    /* A group of its own, so that `kill 0` in a line reaches nothing else. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &supervisor->inherited_mask);
    char *words[] = {(char *)shell, "-c", (char *)command, NULL};
    int cause = posix_spawnp(job, shell, &actions, &attributes, words, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

JobEnding run_line(const Supervisor *supervisor, const WorkerSetup *setup, const char *command,
                   char *const *environment, int log)
{
    /* A second copy keeps the log's lock with a job that redirects its output. */
    LeaseFile copy = {.fd = fcntl(log, F_DUPFD_CLOEXEC, 0)};
    keep_across_exec(&copy.fd);
    pid_t job;
    int cause = spawn(supervisor, setup->shell, command, environment, log, &job);
    close_fd(&copy.fd);
    if (cause) {
        dprintf(log, "gpuset: cannot start %s: %s\n", setup->shell, strerror(cause));
        return (JobEnding){.wait_status = W_EXITCODE(EXIT_CANNOT_RUN, 0)};
    }
    JobEnding ending = supervisor_wait(supervisor, job, &setup->supervision);
    if (ending.timed_out)
        dprintf(log, "gpuset: this line was ended at its time limit\n");
    if (ending.survivors)
        dprintf(log, "gpuset: %d of this line's processes survived SIGKILL\n", ending.survivors);
    return ending;
}

/* The order's variables, then the inherited ones that they do not replace. */
static char **environment_for(Order *order)
{
    size_t inherited = 0, count = 0;
    while (environ[inherited])
        inherited++;
    char **list = calloc(order->variable_count + inherited + 1, sizeof(char *));
    for (char *at = order->strings; list && count < order->variable_count; list[count++] = at)
        at += strlen(at) + 1;
    for (size_t i = 0; list && i < inherited; i++) {
        bool replaced = false;
        for (size_t j = 0; j < order->variable_count && !replaced; j++)
            replaced = strncmp(list[j], environ[i], strcspn(list[j], "=") + 1) == 0;
        if (!replaced)
            list[count++] = environ[i];
    }
    return list;
}

static bool receive_order(int socket, Order *order, int *descriptors)
{
    return message_receive(socket, order, sizeof *order, descriptors, DESCRIPTORS) > 0 &&
           descriptors[DESCRIPTORS - 1] >= 0;
}

bool worker_take_lease(const Worker *worker)
{
    return __atomic_exchange_n(worker->lease_unclaimed, false, __ATOMIC_SEQ_CST);
}

static _Noreturn void serve(const Worker *self, const WorkerSetup *setup)
{
    int socket = self->socket;
    static Order order;
    close_others(socket);
    setsid(); /* the terminal's signals are for the batch, which decides what they mean */
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close(null);
    Supervisor supervisor;
    supervisor_begin(&supervisor);
    sigemptyset(&supervisor.inherited_mask);
    Journal journal;
    Report report = {0};
    int descriptors[DESCRIPTORS];
    if (!journal_open(&journal, setup->logs, &report.error))
        _exit(EXIT_FAILURE);
    while (receive_order(socket, &order, descriptors)) {
        LeaseFile lease = {.fd = descriptors[LEASE]};
        keep_across_exec(&lease.fd);
        char **environment = environment_for(&order);
        if (!environment)
            _exit(EXIT_FAILURE);
        report.ending = run_line(&supervisor, setup, order.strings, environment, descriptors[LOG]);
        free(environment);
        bool recorded = journal_end(&journal, &order.attempt, &report.ending, &report.error);
        close(descriptors[LOG]);
        close_fd(&lease.fd);
        __atomic_store_n(self->lease_unclaimed, true, __ATOMIC_SEQ_CST);
        send(socket, &report, recorded ? offsetof(Report, error) : sizeof report, MSG_NOSIGNAL);
        poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, LEASE_KEPT_MS);
        if (worker_take_lease(self))
            lease_end(&order.lease);
    }
    _exit(EXIT_SUCCESS);
}

bool worker_start(Worker *worker, const WorkerSetup *setup, Error *error)
{
    bool *shared =
        mmap(NULL, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    Child child = shared == MAP_FAILED ? (Child){-1, -1} : child_fork();
    if (child.pid == 0)
        serve(&(Worker){.socket = child.socket, .lease_unclaimed = shared}, setup);
    if (child.pid < 0)
        return fail(error, ERROR_SYSTEM,
                    "cannot start a process: %s; lower -j, or check 'ulimit -a'", strerror(errno));
    Process process;
    process_read(child.pid, &process);
    *worker = (Worker){child.pid, process.start, child.socket, shared};
    return true;
}

bool worker_assign(const Worker *worker, const Attempt *attempt, const char *command, int log,
                   const Grant *grant, Error *error)
{
    static Order order;
    char line[16];
    snprintf(line, sizeof line, "%d", attempt->line);
    Variables variables = grant_variables(grant, vendor_of_machine());
    variables_set(&variables, "GPUSET_LINE", line);
    order.attempt = *attempt;
    order.lease = grant->file;
    order.lease.fd = -1;
    order.variable_count = variables.count;
    Text strings = TEXT(order.strings);
    text_add(&strings, "%s%c", command, 0);
    for (size_t i = 0; i < variables.count; i++)
        text_add(&strings, "%s=%s%c", variables.at[i].name, variables.at[i].value, 0);

    const int descriptors[DESCRIPTORS] = {[LOG] = log, [LEASE] = grant->file.fd};
    return message_send(worker->socket, &order, offsetof(Order, strings) + strings.length,
                        descriptors, DESCRIPTORS) ||
           fail(error, ERROR_SYSTEM, "cannot hand line %d to its process: %s; go on with --resume",
                attempt->line, strerror(errno));
}

bool worker_report(const Worker *worker, Report *report)
{
    report->error.kind = ERROR_NONE;
    return recv(worker->socket, report, sizeof *report, 0) >= (ssize_t)offsetof(Report, error);
}

void worker_stop(Worker *worker)
{
    close_fd(&worker->socket);
    waitpid(worker->pid, NULL, 0);
    munmap(worker->lease_unclaimed, sizeof(bool));
    worker->pid = 0;
}
