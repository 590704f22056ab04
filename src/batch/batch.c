#include "batch/batch.h"
#include "base/files.h"

#include <stdlib.h>

enum { STATUS_LOST = 128 + SIGKILL };

typedef struct {
    Batch *batch;
    Error *error;
    bool failed;
} Replay;

static Unwatched *find_unwatched(const Batch *batch, const Attempt *attempt)
{
    for (size_t i = batch->unwatched_count; i-- > 0;)
        if (same(batch->unwatched[i].attempt.log, attempt->log) &&
            same(batch->unwatched[i].attempt.key, attempt->key))
            return &batch->unwatched[i];
    return NULL;
}

bool batch_add_unwatched(Batch *batch, BatchJob *job, const Attempt *attempt, Error *error)
{
    Unwatched *grown = realloc(batch->unwatched, (batch->unwatched_count + 1) * sizeof *grown);
    if (!grown)
        return fail_no_memory(error);
    batch->unwatched = grown;
    grown[batch->unwatched_count++] =
        (Unwatched){.job = job, .attempt = *attempt, .status = STATUS_LOST};
    return true;
}

static void drop_unwatched(Batch *batch, Unwatched *unwatched)
{
    *unwatched = batch->unwatched[--batch->unwatched_count];
}

static void replay_event(void *context, const Attempt *attempt, int status)
{
    Replay *replay = context;
    Batch *batch = replay->batch;
    BatchJob *job = job_file_find(&batch->file, attempt->key);
    if (!job)
        return;
    /* A line runs once at a time, so any event of it closes the attempt before. */
    for (size_t i = batch->unwatched_count; i-- > 0;)
        if (batch->unwatched[i].job == job)
            drop_unwatched(batch, &batch->unwatched[i]);
    if (status == UNKNOWN && job->state != JOB_PASSED)
        replay->failed |= !batch_add_unwatched(batch, job, attempt, replay->error);
    if (status == 0 && job->state != JOB_PASSED) {
        job->state = JOB_PASSED;
        batch->passed_before = ++batch->passed;
    }
}

/* Lines that passed are done. Those begun and not ended may still be running. */
static bool replay(Batch *batch, Error *error)
{
    Replay context = {batch, error, false};
    if (!journal_read(&batch->journal, replay_event, &context, error) || context.failed)
        return false;
    for (size_t i = 0; i < batch->unwatched_count; i++)
        batch_started(batch, batch->unwatched[i].job);
    return batch_check_unwatched(batch, error);
}

bool batch_open(Batch *batch, const char *path, const LineCheck *check, const char *logs,
                bool resume, Error *error)
{
    batch->lock = batch->journal.fd = -1;
    batch->began = clock_now();
    if (!job_file_read(&batch->file, path, check, error) ||
        (batch->lock = journal_lock(logs, error)) < 0)
        return false;
    if (!resume && journal_exists(logs))
        return fail(error, ERROR_USAGE,
                    "%s holds an earlier batch; go on with --resume, or remove it or give another "
                    "folder with --logs",
                    logs);
    return journal_open(&batch->journal, logs, error) && replay(batch, error);
}

void batch_close(Batch *batch)
{
    job_file_close(&batch->file);
    close_fd(&batch->journal.fd);
    close_fd(&batch->lock);
    free(batch->unwatched);
    batch->unwatched = NULL;
}

BatchJob *batch_next(Batch *batch)
{
    if (batch->running + batch->passed + batch->failed == batch->file.count)
        return NULL;
    while (batch->file.jobs[batch->next].state != JOB_PENDING)
        batch->next = (batch->next + 1) % batch->file.count;
    return &batch->file.jobs[batch->next];
}

void batch_started(Batch *batch, BatchJob *job)
{
    if (job == &batch->file.jobs[batch->next] && job->attempts > 0)
        batch->next = (batch->next + 1) % batch->file.count;
    job->state = JOB_RUNNING;
    batch->running++;
}

void batch_ended(Batch *batch, BatchJob *job, const Attempt *attempt, int status, bool interrupted)
{
    bool failed = status != 0 && !interrupted;
    job->status = status;
    job->state = status == 0                                ? JOB_PASSED
                 : failed && job->attempts > batch->retries ? JOB_FAILED
                                                            : JOB_PENDING;
    batch->running--;
    batch->passed += job->state == JOB_PASSED;
    batch->failed += job->state == JOB_FAILED;
    if (failed && batch->on_failure)
        batch->on_failure(batch, job, attempt);
}

static void note_unwatched_end(void *context, const Attempt *attempt, int status)
{
    Unwatched *unwatched = status == UNKNOWN ? NULL : find_unwatched(context, attempt);
    if (unwatched)
        unwatched->status = status;
}

bool batch_check_unwatched(Batch *batch, Error *error)
{
    /* First who has ended, then the journal: an end is recorded before the lock is let go. */
    bool any = false;
    for (Unwatched *unwatched = batch->unwatched;
         unwatched && unwatched < batch->unwatched + batch->unwatched_count; unwatched++) {
        unwatched->ended = !attempt_is_running(&unwatched->attempt, batch->journal.folder);
        any |= unwatched->ended;
    }
    if (any && !journal_read(&batch->journal, note_unwatched_end, batch, error))
        return false;
    for (size_t i = batch->unwatched_count; i-- > 0;) {
        Unwatched *unwatched = &batch->unwatched[i];
        if (!unwatched->ended)
            continue;
        /* An earlier run's attempt counts for nothing unless it passed. */
        batch_ended(batch, unwatched->job, &unwatched->attempt, unwatched->status,
                    unwatched->job->attempts == 0);
        drop_unwatched(batch, unwatched);
    }
    return true;
}
