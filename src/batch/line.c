#include "batch/line.h"

#include "base/exec.h"
#include "batch/line_guards.h"
#include "job/watcher.h"

#include <stdio.h>
#include <sys/wait.h>

enum { LONGEST_SCRIPT = 128 << 10 /* the kernel's limit for one argument */ };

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

/* Not at the start, which would cost a short line more than it takes. */
static void start_watcher(void *context)
{
    Line *line = context;
    line->watched = watcher_start(&(WatchOrder){.file = &line->grant->file, .as_child = true}, -1);
}

static void note_background(void *context, const Process *one, int count)
{
    char buffer[256];
    Text note = TEXT(buffer);
    text_add(&note, "waiting for %d process%s that the line left in the background, such as %d (",
             count, count == 1 ? "" : "es", (int)one->pid);
    text_add_printable(&note, one->name);
    text_add(&note, ")");
    log_note(&((Line *)context)->log, buffer, false);
}

JobResult line_run(const LineSetup *setup, const Session *session, Line *line)
{
    static char setup_code[LONGEST_SCRIPT], command[LONGEST_SCRIPT];
    const JobShell *shell = line->shell;
    Text before = TEXT(setup_code);
    setup_add_script(&before, line->text->setup, shell->dialect,
                     session->vendor->terms.mask_variable);
    Text watched = text_over(command, sizeof command - before.length);
    line_add_mask_guard(&watched, line->text->command, shell->dialect,
                        session->vendor->terms.mask_variable);
    line_add_watched(&watched, line->text->command, shell->dialect);

    JobSpec job = setup->job;
    job.shell = shell->program;
    job.shell_option = shell->option[0] ? shell->option : NULL;
    job.script_name = shell->dialect == DIALECT_OTHER ? NULL : setup->entry.file;
    job.setup = setup_code;
    job.line = command;
    job.supervision.on_lasting = start_watcher;
    job.supervision.on_background = note_background;
    job.supervision.context = line;
    JobSite site = {.snapshot = session->snapshot,
                    .grant = line->grant,
                    .timeout = &session->driver.timeout,
                    .log = line->log,
                    .time_limit = line->grant->id[0] ? line->grant->limit : 0,
                    .on_note = log_note,
                    .context = &line->log};
    char number[16];
    snprintf(number, sizeof number, "%d", line->attempt->line);
    variables_set(&site.more, "GPUSET_LINE", number);
    JobResult result;
    Error error;
    bool ran =
        text_check_whole(&before, "the line's setup", &error) &&
        text_check_whole(&watched, "the line", &error) &&
        (!(job.bind || job.hide) || check_snapshot(session->snapshot, line->grant, &error)) &&
        job_run(&job, &site, &result, &error);
    return ran ? result : line_refuse(line->log, &error);
}
