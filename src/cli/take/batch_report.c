#include "cli/take/batch_report.h"
#include "cli/output.h"

#include <unistd.h>

enum { BAR_WIDTH = 20, MOST_LISTED = 10 };

#define REDRAW (100 * MILLISECOND)

static struct {
    bool quiet;
    int64_t shown_at;
    size_t shown_count;
    char wait[MESSAGE_SIZE];
} report;

static void add_progress(Text *text, const Batch *batch, int64_t now)
{
    size_t ended = batch->passed + batch->failed, ours = ended - batch->passed_before;
    text_add(text, "%zu/%zu, %zu running", ended, batch->file.count, batch->running);
    if (batch->failed)
        text_add(text, ", %zu failed", batch->failed);
    if (ours > 0 && ended < batch->file.count) {
        double left =
            (double)(now - batch->began) / (double)ours * (double)(batch->file.count - ended);
        text_add(text, ", about ");
        text_add_time(text, (int64_t)(left < 1e18 ? left : 1e18) / SECOND * SECOND + SECOND);
        text_add(text, " left");
    }
}

static void show_progress(const Batch *batch)
{
    int64_t now = clock_now();
    size_t ended = batch->passed + batch->failed;
    if (batch->running > 0)
        report.wait[0] = '\0';
    if (report.quiet || now - report.shown_at < REDRAW)
        return;
    char buffer[2 * MESSAGE_SIZE];
    Text line = TEXT(buffer);
    if (owns_terminal(STDERR_FILENO)) {
        int filled = (int)(BAR_WIDTH * ended / batch->file.count);
        text_add(&line, "[%.*s%*s] ", filled, "####################", BAR_WIDTH - filled, "");
        add_progress(&line, batch, now);
        text_add(&line, "%s%s", report.wait[0] ? "; " : "", report.wait);
        live_line_show(buffer);
    } else if (ended != report.shown_count &&
               now - larger(report.shown_at, batch->began) >= MINUTE) {
        add_progress(&line, batch, now);
        print_message("%s", buffer);
    } else {
        return;
    }
    report.shown_at = now;
    report.shown_count = ended;
}

static void show_failure(const Batch *batch, const BatchJob *job, const Attempt *attempt)
{
    if (!report.quiet)
        print_message("line %d failed with status %d%s%s%s%s%s; see %s/%s", job->line, job->status,
                      attempt->gpus[0] ? " on GPU " : "", attempt->gpus,
                      attempt->host[0] ? " at " : "", attempt->host,
                      job->state == JOB_PENDING ? ", and will be tried again" : "",
                      batch->journal.folder, attempt->log);
}

/* While its own lines run, a batch is always waiting for the next card, and that is no news. */
static void show_wait(void *context, const char *reason)
{
    const Batch *batch = context;
    if (batch->running > 0)
        return;
    COPY(report.wait, reason);
    if (!owns_terminal(STDERR_FILENO))
        print_message("%s", reason);
}

Observer batch_report_begin(Batch *batch, bool quiet)
{
    report.quiet = quiet;
    batch->on_progress = show_progress;
    batch->on_failure = show_failure;
    if (quiet)
        return (Observer){0};
    char buffer[128];
    Text earlier = TEXT(buffer);
    if (batch->passed)
        text_add(&earlier, ", of which %zu passed before", batch->passed);
    print_message("%zu line%s%s; logs are in %s", batch->file.count,
                  plural((int64_t)batch->file.count), buffer, batch->journal.folder);
    for (size_t i = 0; i < batch->unwatched_count; i++)
        print_message(
            "line %d is still running from before (it has %s open), and is not started again",
            batch->unwatched[i].job->line, batch->unwatched[i].attempt.log);
    return (Observer){.on_wait = show_wait, .context = batch};
}

bool batch_report_summary(const Batch *batch)
{
    size_t total = batch->file.count, left = total - batch->passed - batch->failed, listed = 0;
    char buffer[128];
    Text line = TEXT(buffer);
    text_add(&line, "%zu of %zu passed, %zu failed", batch->passed, total, batch->failed);
    if (left)
        text_add(&line, ", %zu not finished", left);
    text_add(&line, ", in ");
    text_add_time(&line, clock_now() - batch->began);
    live_line_clear();
    if (!report.quiet || batch->passed < total)
        print_message("%s", buffer);
    for (size_t i = 0; i < total && listed < MOST_LISTED; i++) {
        const BatchJob *job = &batch->file.jobs[i];
        char log[LOG_NAME_SIZE];
        if (job->state != JOB_FAILED)
            continue;
        log_name(log, job->line, job->log_number);
        print_message("  line %d, status %d: %s/%s", job->line, job->status, batch->journal.folder,
                      log);
        listed++;
    }
    if (listed < batch->failed)
        print_message("  and %zu more, all in %s/" JOURNAL_NAME, batch->failed - listed,
                      batch->journal.folder);
    if (batch->passed < total)
        print_message("the same command with --resume runs the lines that have not passed");
    return batch->passed == total;
}
