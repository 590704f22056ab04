#include "batch/worker.h"
#include "base/child.h"
#include "base/files.h"
#include "host/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOG, LEASE, DESCRIPTORS };
enum { LEASE_KEPT_MS = 100 };

typedef struct {
    Attempt attempt;
    Grant grant;
    char command[LONGEST_COMMAND + 1]; /* only the part in use is sent */
} Order;

static bool receive_order(int socket, Order *order, int *descriptors)
{
    return message_receive(socket, order, sizeof *order, descriptors, DESCRIPTORS) > 0 &&
           descriptors[DESCRIPTORS - 1] >= 0;
}

bool worker_take_lease(const Worker *worker)
{
    return __atomic_exchange_n(worker->lease_unclaimed, false, __ATOMIC_SEQ_CST);
}

static _Noreturn void serve(const Worker *self, const LineSetup *setup, const Session *session)
{
    int socket = self->socket;
    static Order order;
    close_others(socket);
    setsid(); /* the terminal's signals are for the batch, which decides what they mean */
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close(null);
    /* So that a signal which comes between two lines is for the next one, and does not end us. */
    supervisor_begin(&(Supervisor){0});
    Journal journal;
    Report report = {0};
    int descriptors[DESCRIPTORS];
    if (!journal_open(&journal, setup->logs, &report.error))
        _exit(EXIT_FAILURE);
    while (receive_order(socket, &order, descriptors)) {
        LeaseFile *lease = &order.grant.file;
        lease->fd = descriptors[LEASE];
        report.result =
            line_run(setup, session, &order.attempt, order.command, &order.grant, descriptors[LOG]);
        bool recorded = journal_end(&journal, &order.attempt, &report.result.ending, &report.error);
        close(descriptors[LOG]);
        close_fd(&lease->fd);
        __atomic_store_n(self->lease_unclaimed, true, __ATOMIC_SEQ_CST);
        send(socket, &report, recorded ? offsetof(Report, error) : sizeof report, MSG_NOSIGNAL);
        poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, LEASE_KEPT_MS);
        if (worker_take_lease(self) && !report.result.runs_on)
            lease_end(lease);
    }
    _exit(EXIT_SUCCESS);
}

bool worker_start(Worker *worker, const LineSetup *setup, const Session *session, Error *error)
{
    bool *shared =
        mmap(NULL, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    Child child = shared == MAP_FAILED ? (Child){-1, -1} : child_fork();
    if (child.pid == 0)
        serve(&(Worker){.socket = child.socket, .lease_unclaimed = shared}, setup, session);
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
    order.attempt = *attempt;
    order.grant = *grant;
    COPY(order.command, command);
    const int descriptors[DESCRIPTORS] = {[LOG] = log, [LEASE] = grant->file.fd};
    return message_send(worker->socket, &order, offsetof(Order, command) + strlen(command) + 1,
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
