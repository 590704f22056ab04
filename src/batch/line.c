#include "batch/line.h"

#include "base/exec.h"

#include <stdio.h>
#include <sys/wait.h>

static void log_note(void *log, const char *note, bool is_trouble)
{
    (void)is_trouble;
    dprintf(*(int *)log, "gpuset: %s\n", note);
}

JobResult line_refuse(int log, const Error *error)
{
    log_note(&log, error->message, true);
    return (JobResult){.ending.wait_status = W_EXITCODE(EXIT_LAUNCHER_FAILED, 0)};
}

/* A worker has the snapshot of the moment at which it was forked, and its grant may be later. */
static bool check_snapshot(const Snapshot *snapshot, const Grant *grant, Error *error)
{
    return snapshot_find_uuids(snapshot, grant->uuids) == list_to_set(&grant->gpus) ||
           fail(error, ERROR_SYSTEM,
                "the machine's GPUs changed while this line waited; go on with --resume");
}

JobResult line_run(const LineSetup *setup, const Session *session, const Attempt *attempt,
                   const char *command, Grant *grant, int log)
{
    JobSpec job = setup->job;
    job.line = command;
    JobSite site = {.snapshot = session->snapshot,
                    .grant = grant,
                    .timeout = &session->driver.timeout,
                    .log = log,
                    .on_note = log_note,
                    .context = &log};
    char number[16];
    snprintf(number, sizeof number, "%d", attempt->line);
    variables_set(&site.more, "GPUSET_LINE", number);
    JobResult result;
    Error error;
    bool ran = (!(job.bind || job.hide) || check_snapshot(session->snapshot, grant, &error)) &&
               job_run(&job, &site, &result, &error);
    return ran ? result : line_refuse(log, &error);
}
