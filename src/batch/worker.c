#include "batch/worker.h"
#include "base/child.h"
#include "base/files.h"
#include "host/process.h"
#include "job/history.h"
#include "job/meter.h"
#include "lease/user_folder.h"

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
    JobShell shell;
    int32_t stage;
    char text[sizeof(JobText)]; /* the setup and the command; only the part in use is sent */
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

/* What a worker keeps from one line to the next. */
typedef struct {
    const LineSetup *setup;
    History history;
    Entry common;
    int use_folder;
    Order order;
    JobText text;
    char record_text[RECORD_SIZE + 1];
    Record record; /* of the line's lease */
} Desk;

static int begin_entry(Desk *desk)
{
    const Order *order = &desk->order;
    char log[PATH_MAX + LOG_NAME_SIZE];
    snprintf(log, sizeof log, "%s/%s", desk->common.logs, order->attempt.log);
    Entry entry = desk->common;
    entry.id = order->attempt.id;
    entry.command = desk->text.command;
    entry.setup = desk->text.setup[0] ? desk->text.setup : NULL;
    entry.shell = order->shell.program;
    entry.shell_option = order->shell.option[0] ? order->shell.option : NULL;
    entry.gpus = order->attempt.gpus;
    entry.log = log;
    entry.key = order->attempt.key;
    entry.line = order->attempt.line;
    entry.stage = order->stage;
    entry.started = clock_epoch_ms();
    entry.submitted = entry.started - desk->record.lease.waited / MILLISECOND;
    return history_begin(&desk->history, &entry);
}

static void measure(Desk *desk, bool watched)
{
    const Session *session = desk->history.session;
    LeaseUse *use = watched ? use_read_current(session->config.state_dir, session->identity.uid,
                                               desk->order.attempt.id)
                            : NULL;
    desk->order.attempt.peak_memory = use ? use->peak_memory : 0;
    free(use);
    if (!watched)
        meter_record_unwatched(desk->use_folder, &session->config, &desk->record.lease);
}

/* Returns the line's file in the history, or -1. */
static int run_order(Desk *desk, int log, JobResult *result)
{
    Order *order = &desk->order;
    COPY(desk->text.setup, order->text);
    COPY(desk->text.command, order->text + strlen(order->text) + 1);
    lease_read(&order->grant.file, desk->record_text, &desk->record);
    int entry = begin_entry(desk);
    Line line = {.attempt = &order->attempt,
                 .shell = &order->shell,
                 .text = &desk->text,
                 .grant = &order->grant,
                 .log = log};
    *result = line_run(desk->setup, desk->history.session, &line);
    measure(desk, line.watched);
    Entry so_far = {0};
    if (line.watched) /* only a watcher moves it */
        history_read(entry, &so_far);
    order->attempt.was_moved = so_far.moves;
    entry_free(&so_far);
    return entry;
}

static void leave_batch(int socket)
{
    close_others(socket);
    setsid(); /* the terminal's signals are for the batch, which decides what they mean */
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close(null);
    /* So that a signal which comes between two lines is for the next one, and does not end us. */
    supervisor_begin(&(Supervisor){0});
}

static _Noreturn void serve(const Worker *self, const LineSetup *setup, Session *session)
{
    static Desk desk;
    Order *order = &desk.order;
    int socket = self->socket;
    leave_batch(socket);
    desk.setup = setup;
    desk.history = history_of(session);
    desk.common = setup->entry;
    entry_set_process(&desk.common, &session->identity, getpid());
    Journal journal;
    Report report = {0};
    const JobEnding *ending = &report.result.ending;
    int descriptors[DESCRIPTORS];
    if (!journal_open(&journal, setup->logs, &report.error))
        _exit(EXIT_FAILURE);
    /* Whoever has told it to end may send a KILL next, which must not meet another line. */
    while (!ending->interrupted && receive_order(socket, order, descriptors)) {
        LeaseFile *lease = &order->grant.file;
        lease->fd = descriptors[LEASE];
        desk.use_folder =
            desk.use_folder > 0 ? desk.use_folder : user_folder_make(session->config.state_dir);
        int entry = run_order(&desk, descriptors[LOG], &report.result);
        bool recorded = journal_end(&journal, &order->attempt, ending, &report.error);
        close(descriptors[LOG]);
        close_fd(&lease->fd);
        __atomic_store_n(self->lease_unclaimed, true, __ATOMIC_SEQ_CST);
        send(socket, &report, recorded ? offsetof(Report, error) : sizeof report, MSG_NOSIGNAL);
        Entry end = entry_of_ending(ending);
        end.peak_memory = order->attempt.peak_memory;
        history_finish(&desk.history, entry, &end);
        close_fd(&entry);
        poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, LEASE_KEPT_MS);
        if (worker_take_lease(self) && !report.result.runs_on)
            lease_end_job(lease);
    }
    _exit(EXIT_SUCCESS);
}

bool worker_start(Worker *worker, const LineSetup *setup, Session *session, Error *error)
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

bool worker_assign(const Worker *worker, const Line *line, int32_t stage, Error *error)
{
    static Order order;
    order.attempt = *line->attempt;
    order.grant = *line->grant;
    order.shell = *line->shell;
    order.stage = stage;
    const char *end = stpcpy(stpcpy(order.text, line->text->setup) + 1, line->text->command) + 1;
    const int descriptors[DESCRIPTORS] = {[LOG] = line->log, [LEASE] = line->grant->file.fd};
    return message_send(worker->socket, &order, (size_t)(end - (const char *)&order), descriptors,
                        DESCRIPTORS) ||
           fail(error, ERROR_SYSTEM, "cannot hand line %d to its process: %s; go on with --resume",
                line->attempt->line, strerror(errno));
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
