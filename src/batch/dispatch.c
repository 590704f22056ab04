#include "batch/dispatch.h"
#include "acquire/renew.h"
#include "base/files.h"
#include "batch/stop_signals.h"
#include "batch/suspicion.h"
#include "batch/usual_length.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

#define UNWATCHED_CHECK (100 * MILLISECOND)
#define ASKING_PAUSE (20 * MILLISECOND)

typedef struct {
    Worker worker;
    BatchJob *job; /* NULL while it is idle */
    Attempt attempt;
    int64_t started_at;
    Grant grant;
} Slot;

typedef struct {
    Dispatch *plan;
    Batch *batch;
    Session *session;
    Error *error;
    bool failed;
    int events, signals;
    Slot slots[MOST_AT_ONCE];
    int busy;
    Suspicion suspicion;
    UsualLength lengths;
    int64_t usual; /* as the records have it */

    /* The line whose request is in the queue, and the slot that it will get. */
    BatchJob *asking;
    Slot *slot;
    Acquirer *acquirer;
    bool takes_any_card;
    int64_t asked_at;
    bool renewing; /* lines are starting on renewed leases, so the request need not hurry */
    char command[LONGEST_COMMAND + 1], description[256];
} Dispatcher;

static bool is_stopping(const Dispatcher *self)
{
    return self->failed || self->plan->signal;
}

static void stop_asking(Dispatcher *self)
{
    acquire_end(self->acquirer);
    self->acquirer = NULL;
    self->asking = NULL;
}

static Slot *idle_slot(Dispatcher *self)
{
    Slot *vacant = NULL;
    for (Slot *slot = self->slots; slot < self->slots + self->plan->most_at_once; slot++) {
        if (slot->worker.pid && !slot->job)
            return slot;
        if (!slot->worker.pid && !vacant)
            vacant = slot;
    }
    if (!vacant || !worker_start(&vacant->worker, &self->plan->setup, self->session, self->error))
        return NULL;
    epoll_ctl(self->events, EPOLL_CTL_ADD, vacant->worker.socket,
              &(struct epoll_event){.events = EPOLLIN, .data.ptr = vacant});
    return vacant;
}

static bool load_line(Dispatcher *self, const BatchJob *job)
{
    if (!job_file_command(&self->batch->file, job, self->command, self->error))
        return false;
    Text description = TEXT(self->description);
    text_add(&description, "%s:%d %s", self->plan->name, job->line, self->command);
    return true;
}

static GpuSet doubted_for(const Dispatcher *self, const BatchJob *job)
{
    return suspicion_suspects(&self->suspicion) |
           (job->failed_on == UNKNOWN ? 0 : gpu_bit(job->failed_on));
}

/* For the line that is loaded. */
static Request request_for_line(const Dispatcher *self)
{
    Request request = self->plan->request;
    JobSpec job = self->plan->setup.job;
    job.line = self->command;
    request.command = self->description;
    request.container = job_uses_daemon(&job);
    request.usual = self->usual;
    return request;
}

static bool begin_asking(Dispatcher *self, BatchJob *job)
{
    self->slot = idle_slot(self);
    if (!self->slot || !load_line(self, job))
        return false;
    Request request = request_for_line(self);
    request.pid = self->slot->worker.pid;
    self->acquirer = acquire_begin(self->session, &request, &self->plan->observer, self->error);
    self->asking = self->acquirer ? job : NULL;
    self->takes_any_card = false;
    return self->asking != NULL;
}

/* Starts the loaded line on the slot's grant. */
static bool start_line(Dispatcher *self, Slot *slot, BatchJob *job)
{
    Grant *grant = &slot->grant;
    int log = attempt_begin(&slot->attempt, self->plan->setup.logs, job, self->error);
    COPY(slot->attempt.gpus, grant->labels);
    slot->attempt.pid = slot->worker.pid;
    slot->attempt.pid_start = slot->worker.start;
    bool started =
        log >= 0 &&
        journal_start(&self->batch->journal, &slot->attempt, self->command, self->error) &&
        worker_assign(&slot->worker, &slot->attempt, self->command, log, grant, self->error);
    close_fd(&log);
    if (!started) {
        lease_end(&grant->file);
        return false;
    }
    slot->job = job;
    slot->started_at = clock_now();
    self->busy++;
    suspicion_note_start(&self->suspicion, list_to_set(&grant->gpus));
    batch_started(self->batch, job);
    return true;
}

/* Gives the next line the lease of one that has ended. The request in the queue moves on a line. */
static bool renew(Dispatcher *self, Slot *slot)
{
    BatchJob *job = is_stopping(self) ? NULL
                    : self->asking    ? self->asking
                                      : batch_next(self->batch);
    if (!job || (self->failed = !load_line(self, job)))
        return false;
    Request request = request_for_line(self);
    request.avoid = doubted_for(self, job);
    if (!lease_renew(self->session, &request, &slot->grant,
                     self->asking ? acquire_standing(self->acquirer).ticket : "") ||
        (self->failed = !start_line(self, slot, job)))
        return false;
    BatchJob *next = self->asking ? batch_next(self->batch) : NULL;
    if (next && !(self->failed = !load_line(self, next)))
        self->asking = next;
    else
        stop_asking(self);
    return true;
}

static Progress ask(Dispatcher *self, Grant *grant)
{
    Acquirer *acquirer = self->acquirer;
    GpuSet proven = suspicion_outdone(&self->suspicion);
    GpuSet doubted = doubted_for(self, self->asking);
    GpuSet avoid = self->takes_any_card ? doubted & proven : doubted;
    acquire_set_avoid(acquirer, avoid);
    /* Waiting for its own lines to end is not what --wait limits. */
    acquire_count_wait(acquirer, self->batch->running == 0);
    Progress progress = acquire_step(acquirer, grant, self->error);
    /* With no line running elsewhere that could pass, a mere doubt must not hold the batch up. */
    bool refused = progress == ACQUIRE_FAILED
                       ? self->error->kind == ERROR_BUSY
                       : progress == ACQUIRE_WAITING && acquire_standing(acquirer).blocked;
    if (!refused || self->busy > 0 || !(avoid & ~proven))
        return progress;
    self->takes_any_card = true;
    acquire_set_avoid(acquirer, avoid & proven);
    return acquire_step(acquirer, grant, self->error);
}

/* Returns whether a line was started, so that another may be at once. */
static bool start_next(Dispatcher *self)
{
    if (!self->asking) {
        bool room = self->batch->running < (size_t)self->plan->most_at_once;
        BatchJob *job = room ? batch_next(self->batch) : NULL;
        if (!job || (self->failed = !begin_asking(self, job)))
            return false;
    }
    Progress progress = ask(self, &self->slot->grant);
    self->asked_at = clock_now();
    if (progress == ACQUIRE_WAITING)
        return false;
    self->failed = progress == ACQUIRE_FAILED || !start_line(self, self->slot, self->asking);
    stop_asking(self);
    return true;
}

static void stop_worker(Dispatcher *self, Slot *slot)
{
    epoll_ctl(self->events, EPOLL_CTL_DEL, slot->worker.socket, NULL);
    worker_stop(&slot->worker);
}

/* Tells the queue when the running lines should end. Records are small, so only of a real change.
 */
static void learn_length(Dispatcher *self, int64_t length)
{
    usual_length_add(&self->lengths, length);
    if (llabs(self->lengths.usual - self->usual) <= self->usual / 8)
        return;
    self->usual = self->lengths.usual;
    Error ignored;
    for (const Slot *slot = self->slots; slot < self->slots + self->plan->most_at_once; slot++)
        if (slot->job)
            lease_amend(&slot->grant.file, &(Lease){.usual = self->usual}, KEY(USUAL), &ignored);
    if (self->acquirer)
        acquire_set_usual(self->acquirer, self->usual);
}

static void hear_worker(Dispatcher *self, Slot *slot)
{
    Report report;
    BatchJob *job = slot->job;
    slot->job = NULL;
    self->busy -= job != NULL;
    if (!worker_report(&slot->worker, &report)) {
        /* Somebody killed it. Its line may well run on. */
        if (self->slot == slot)
            stop_asking(self);
        stop_worker(self, slot);
        if (job)
            lease_file_close(&slot->grant.file);
        self->failed |= job && !batch_add_unwatched(self->batch, job, &slot->attempt, self->error);
        return;
    }
    if (report.error.kind != ERROR_NONE) {
        *self->error = report.error;
        self->failed = true;
    }
    if (!job)
        return;
    bool ours = worker_take_lease(&slot->worker);
    GpuSet gpus = list_to_set(&slot->grant.gpus);
    int status = ending_status(&report.result.ending);
    if (!report.result.ending.interrupted)
        suspicion_note(&self->suspicion, gpus, status == 0);
    if (status == 0 && !report.result.ending.interrupted)
        learn_length(self, clock_now() - slot->started_at);
    job->failed_on = gpus_next(gpus, 0);
    batch_ended(self->batch, job, &slot->attempt, status,
                report.result.ending.interrupted && self->plan->signal);
    bool spent = job_marks_caller(&self->plan->setup.job);
    self->renewing = ours && !spent && renew(self, slot);
    if (report.result.runs_on)
        lease_file_close(&slot->grant.file);
    else if (!self->renewing)
        lease_end(&slot->grant.file);
    if (spent)
        stop_worker(self, slot);
}

/* The first ends the lines with TERM and a grace period, and a second cuts that short. */
static void hear_signal(Dispatcher *self)
{
    int signal = stop_signals_take(self->signals);
    for (int i = 0; signal && i < self->plan->most_at_once; i++)
        if (self->slots[i].job)
            kill(self->slots[i].worker.pid, self->plan->signal ? SIGINT : SIGTERM);
    if (!self->plan->signal)
        self->plan->signal = signal;
}

static void hear_all(Dispatcher *self, int64_t until)
{
    struct epoll_event events[64];
    int count = epoll_wait(self->events, events, LENGTH(events), clock_milliseconds_until(until));
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr)
            hear_worker(self, events[i].data.ptr);
        else
            hear_signal(self);
    if (self->batch->unwatched_count > 0)
        self->failed |= !batch_check_unwatched(self->batch, self->error);
}

static void run_lines(Dispatcher *self)
{
    Batch *batch = self->batch;
    while (is_stopping(self) ? self->busy > 0 : batch->passed + batch->failed < batch->file.count) {
        if (self->renewing && self->asking && clock_now() < self->asked_at + ASKING_PAUSE) {
            hear_all(self, self->asked_at + ASKING_PAUSE);
            continue;
        }
        bool again = !is_stopping(self) && start_next(self);
        if (is_stopping(self))
            stop_asking(self);
        batch->on_progress(batch);
        int64_t until = clock_now() + (batch->unwatched_count > 0 ? UNWATCHED_CHECK : SECOND);
        if (self->asking)
            acquire_sleep(self->acquirer, self->events, until);
        bool waited = again || self->asking || (is_stopping(self) && self->busy == 0);
        hear_all(self, waited ? 0 : until);
    }
}

bool batch_dispatch(Dispatch *plan, Batch *batch, Session *session, Error *error)
{
    Dispatcher *self = calloc(1, sizeof *self);
    if (!self)
        return fail_no_memory(error);
    self->plan = plan;
    self->batch = batch;
    self->session = session;
    self->error = error;
    self->signals = stop_signals_open();
    self->events = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(self->events, EPOLL_CTL_ADD, self->signals,
                  &(struct epoll_event){.events = EPOLLIN}))
        self->failed = !fail(error, ERROR_SYSTEM, "cannot watch for events: %s; check 'ulimit -n'",
                             strerror(errno));
    run_lines(self);
    stop_asking(self);
    for (int i = 0; i < plan->most_at_once; i++)
        if (self->slots[i].worker.pid)
            worker_stop(&self->slots[i].worker);
    plan->distrusted = suspicion_outdone(&self->suspicion);
    bool failed = self->failed;
    close_fd(&self->events);
    close_fd(&self->signals);
    free(self);
    return !failed;
}
