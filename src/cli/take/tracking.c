#include "cli/take/tracking.h"
#include "base/dates.h"
#include "base/files.h"
#include "cli/take/detach.h"
#include "job/recipe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_NAME = 64, MOST_AFTER = 1000, MOST_RERUNS = 100 };

static bool check_name(const char *name, Error *error)
{
    if (name && (!*name || strlen(name) > LONGEST_NAME))
        return fail(error, ERROR_USAGE, "--name: give 1 to %d bytes; a longer text fits --note",
                    LONGEST_NAME);
    return !name || !(same(name, "last") || !name[strspn(name, "0123456789")]) ||
           fail(error, ERROR_USAGE, "--name: '%s' would be taken for %s; choose another", name,
                same(name, "last") ? "your newest job" : "a PID");
}

static bool check_may_pass(const Tracking *tracking, const Entry *job, Error *error)
{
    const char *around = tracking->history.session->environment.lease;
    bool is_around = around && job->id && same(around, job->id);
    if (job->state ? job->state == STATE_PASSED : job->learns_status && !is_around)
        return true;
    Text message = error_begin(error, ERROR_IMPOSSIBLE);
    text_add(&message, "--after: ");
    text_add_entry_name(&message, job);
    if (job->state) {
        text_add(&message, " ");
        text_add_result(&message, job);
        text_add(&message, ", so this would never start; rerun that first, or leave --after out");
    } else if (is_around) {
        text_add(&message, " is the job that this runs in, and would wait for it; use --on-end");
    } else {
        text_add(&message, " is a plain run, whose status nobody will learn; start such a job with "
                           "--detach or --name");
    }
    return false;
}

static bool add_dependency(Tracking *tracking, const char *word, Error *error)
{
    Entry job;
    bool found = job_find(&tracking->history, word, &job, error);
    for (int i = 0; found && job.rerun && job.state != STATE_PASSED && i < MOST_RERUNS; i++) {
        Entry earlier = job;
        found = job_find(&tracking->history, earlier.rerun, &job, error);
        entry_free(&earlier);
    }
    if (!found)
        error_rephrase(error, "--after: %s", error->message);
    bool added = found && check_may_pass(tracking, &job, error) &&
                 (tracking->after.count < MOST_AFTER ||
                  fail(error, ERROR_USAGE, "--after: name at most %d jobs; make them a batch",
                       MOST_AFTER)) &&
                 (entries_add(&tracking->after, &job) || fail_no_memory(error));
    entry_free(&job);
    return added;
}

bool tracking_open(Tracking *tracking, const Arguments *arguments, Session *session, Error *error)
{
    *tracking = (Tracking){.arguments = arguments, .history = history_of(session), .entry = -1};
    for (const Given *given = arguments->given; given < arguments->given + arguments->given_count;
         given++)
        if (same(given->option->name, "after") && !add_dependency(tracking, given->value, error))
            return false;
    return check_name(argument(arguments, "name"), error);
}

void tracking_close(Tracking *tracking)
{
    entries_free(&tracking->after);
    close_fd(&tracking->entry);
}

static void write_to_log(const char *path)
{
    int log = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    close_fd(&log);
}

static void print_result(const Entry *job)
{
    char buffer[MESSAGE_SIZE];
    Text line = TEXT(buffer);
    text_add_moment(&line, DATE_AND_TIME, job->ended);
    text_add(&line, ": job %s ", job->id);
    text_add_result(&line, job);
    print_message("%s", buffer);
}

/* Returns the job's status, or dies of its signal. */
static int record(Tracking *tracking)
{
    const Arguments *arguments = tracking->arguments;
    const char *on_end = argument(arguments, "on-end");
    bool detached = argument(arguments, "detach"), is_job = arguments->command->launches;
    if (detached)
        detach_stand_back();
    Outcome outcome = recorder_wait(&tracking->recorder, &tracking->history, detached && is_job);
    const Entry *job = &outcome.entry;
    if (job->log)
        write_to_log(job->log);
    if (job->log && is_job && !argument(arguments, "quiet"))
        print_result(job);
    recorder_record(&tracking->history, &outcome);
    int status = job->id && on_end ? on_end_run(on_end, job) : 0;
    if (status)
        print_message("the command of --on-end failed with status %d", status);
    entry_free(&outcome.entry);
    if (WIFSIGNALED(outcome.ending.wait_status))
        die_of(WTERMSIG(outcome.ending.wait_status));
    return WEXITSTATUS(outcome.ending.wait_status);
}

bool tracking_begin(Tracking *tracking, bool recorded, int *status)
{
    Error error;
    tracking->has_recorder = recorded;
    if (recorded && !recorder_fork(&tracking->recorder, &error)) {
        *status = command_fail(tracking->arguments, &error);
        return false;
    }
    if (recorded && tracking->recorder.child.pid > 0) {
        *status = record(tracking);
        return false;
    }
    lease_id_make(tracking->id, getpid());
    return true;
}

/* Without the options that `rerun` gives anew. */
static void save_recipe(const Tracking *tracking)
{
    const Arguments *arguments = tracking->arguments;
    WordList words = {0};
    words_add(&words, "%s", arguments->command->name);
    for (const Given *given = arguments->given; given < arguments->given + arguments->given_count;
         given++)
        if (!text_has_word("detach json after resume again", given->option->name))
            words_add(&words, "--%s%s%s", given->option->name, given->option->argument ? "=" : "",
                      given->value);
    words_add(&words, "--");
    for (int i = 0; i < arguments->word_count; i++)
        words_add(&words, "%s", arguments->words[i]);
    if (!words.out_of_memory)
        recipe_save(&tracking->history, tracking->id, words.at);
    words_free(&words);
}

void tracking_accept(Tracking *tracking, const Entry *details)
{
    const Identity *self = &tracking->history.session->identity;
    char folder[PATH_MAX], ids[MOST_AFTER * LEASE_ID_SIZE];
    absolute_path(".", folder);
    Text after = TEXT(ids);
    for (const Entry *job = tracking->after.at; job < tracking->after.at + tracking->after.count;
         job++)
        text_add(&after, "%s%s", after.length ? "," : "",
                 job->kind == ENTRY_LINE && job->state != STATE_PASSED ? job->batch
                 : job->id                                             ? job->id
                                                                       : job->batch);
    Entry entry = *details;
    entry_set_process(&entry, self, getpid());
    entry.waiter = after.length ? entry.pid : 0;
    entry.waiter_start = after.length ? entry.start : 0;
    if (tracking->has_recorder && entry.kind == ENTRY_JOB)
        entry_set_process(&entry, self, getppid());
    entry.id = tracking->id;
    entry.name = argument(tracking->arguments, "name");
    entry.folder = folder;
    entry.after = after.length ? ids : NULL;
    entry.detached = argument(tracking->arguments, "detach");
    entry.learns_status |= tracking->has_recorder;
    entry.submitted = entry.started ? entry.started : clock_epoch_ms();
    if (entry.detached || entry.kind == ENTRY_BATCH)
        save_recipe(tracking);
    tracking->entry = history_begin(&tracking->history, &entry);
    tracking->accepted = true;
    if (tracking->has_recorder)
        recorder_accept(&tracking->recorder, tracking->id, entry.log);
    if (tracking->entry < 0 && (entry.detached || entry.name) &&
        !argument(tracking->arguments, "quiet"))
        print_message("cannot write the history in %s, so 'gpuset jobs' will not have the result; "
                      "XDG_STATE_HOME can name another folder",
                      tracking->history.path[0] ? tracking->history.path : "your home");
}

bool tracking_await_others(Tracking *tracking, Error *error)
{
    char buffer[MESSAGE_SIZE / 2];
    Text text = TEXT(buffer);
    for (const Entry *job = tracking->after.at; job < tracking->after.at + tracking->after.count;
         job++)
        if (!job->state) {
            text_separate(&text, ", ");
            text_add_entry_name(&text, job);
        }
    if (text.length && !argument(tracking->arguments, "quiet"))
        print_message("waiting for %s to pass", buffer);
    const Entry *failure = jobs_await(&tracking->history, &tracking->after, AWAIT_FAILURE, FOREVER);
    if (!failure)
        return true;
    text = TEXT(buffer);
    text_add_entry_name(&text, failure);
    text_add(&text, ", which it was to follow, ");
    text_add_result(&text, failure);
    history_amend(tracking->entry, &(Entry){.cancelled = true, .note = buffer});
    return fail(error, ERROR_IMPOSSIBLE, "cancelled: %s", buffer);
}
