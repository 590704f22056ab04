#include "cli/take/tracking.h"
#include "base/dates.h"
#include "base/files.h"
#include "base/signals.h"
#include "history/filing.h"
#include "history/saved_command.h"
#include "host/helpers.h"
#include "injected/messages.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_NAME = 64, MOST_AFTER = 1000, FILING_ALLOWANCE_MS = 2000 };

static bool check_name(const char *name, Error *error)
{
    if (name && (!*name || strlen(name) > LONGEST_NAME))
        return fail(error, ERROR_USAGE, "--name: give 1 to %d bytes; a longer text fits --note",
                    LONGEST_NAME);
    if (name && starts_with(name, "--"))
        return fail(error, ERROR_USAGE, "--name: '%s' is an option; put the name before it", name);
    return !name || !(same(name, "last") || !name[strspn(name, "0123456789")]) ||
           fail(error, ERROR_USAGE, "--name: '%s' would be taken for %s; choose another", name,
                same(name, "last") ? "your newest job" : "a PID");
}

static bool check_may_pass(const Tracking *tracking, const Entry *job, Error *error)
{
    const char *around = tracking->history.session->environment.lease;
    bool is_around = around && job->id && same(around, job->id);
    if (job->state ? job->state == OUTCOME_PASSED : job->learns_status && !is_around)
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

/* The user may have meant a newer job of that name, which was refused at its start. */
static void tell_of_earlier_pass(const Entry *job)
{
    char buffer[MESSAGE_SIZE];
    Text text = TEXT(buffer);
    text_add_entry_name(&text, job);
    text_add_moment(&text, " passed at " DATE_AND_TIME, job->ended);
    if (job->folder)
        text_add(&text, ", in %s", job->folder);
    print_message("--after: %s, so there is nothing to wait for", buffer);
}

static bool add_dependency(Tracking *tracking, const char *word, Error *error)
{
    Entry job;
    const char *hosts = tracking->history.session->config.hosts;
    bool found = job_find_anywhere(&tracking->history, hosts, word, FOREVER, &job, NULL, error);
    for (int i = 0; found && job.rerun && job.state != OUTCOME_PASSED && i < MOST_RERUNS; i++) {
        Entry earlier = job;
        found =
            job_find_anywhere(&tracking->history, hosts, earlier.rerun, FOREVER, &job, NULL, error);
        entry_free(&earlier);
    }
    if (!found)
        error_rephrase(error, "--after: %s", error->message);
    else if (job.state == OUTCOME_PASSED && job.ended && !argument(tracking->arguments, "quiet"))
        tell_of_earlier_pass(&job);
    bool added = found && check_may_pass(tracking, &job, error) &&
                 (tracking->after.jobs.count < MOST_AFTER ||
                  fail(error, ERROR_USAGE, "--after: name at most %d jobs; make them a batch",
                       MOST_AFTER)) &&
                 awaited_add(&tracking->after, &job, NULL, error);
    entry_free(&job);
    return added;
}

bool tracking_open(Tracking *tracking, const Arguments *arguments, Session *session, Error *error)
{
    *tracking =
        (Tracking){.arguments = arguments, .history = history_of(session), .entry = NO_SPOOL_FILE};
    /* The configured on_end is skipped inside a job, where nobody wants a mail for each step, and
     * inside on_end itself, where it would never stop. */
    if (!session->environment.lease && !getenv(GUARD_ON_DEMAND) && !getenv("GPUSET_STATE"))
        COPY(tracking->usual_on_end, session->config.on_end);
    const char *sent_on_end = getenv(SENT_ON_END);
    if (sent_on_end)
        COPY(tracking->usual_on_end, sent_on_end);
    unsetenv(SENT_ON_END);
    if (*tracking_on_end(tracking))
        variables_add_environment(&tracking->environment, &(Variables){0});
    for (const Given *given = arguments->given; given < arguments->given + arguments->given_count;
         given++)
        if (same(given->option->name, "after") && !add_dependency(tracking, given->value, error))
            return false;
    job_find_end();
    return check_name(argument(arguments, "name"), error);
}

void tracking_close(Tracking *tracking)
{
    awaited_free(&tracking->after);
    spool_close(&tracking->entry);
    words_free(&tracking->environment);
}

/* Without the options that `rerun` gives anew. */
static void save_command(const Tracking *tracking)
{
    const Arguments *arguments = tracking->arguments;
    WordList words = {0};
    arguments_repeat(arguments, "detach json after resume again offer", &words);
    words_add(&words, "--");
    for (int i = 0; i < arguments->word_count; i++)
        words_add(&words, "%s", arguments->words[i]);
    if (!words.out_of_memory)
        saved_command_begin(&tracking->history, tracking->id, words.at);
    words_free(&words);
}

/* A line that has not passed may run again under another ID, so its batch stands for it. */
static const char *name_for_rerun(const Entry *job)
{
    if (job->sent_to && !job->id)
        return job->sent_to;
    bool may_run_again = job->kind == ENTRY_LINE && job->state != OUTCOME_PASSED;
    return job->id && !may_run_again ? job->id : job->batch;
}

void tracking_accept(Tracking *tracking, const Entry *details)
{
    const Identity *self = &tracking->history.session->identity;
    char folder[PATH_MAX], ids[MOST_AFTER * LEASE_ID_SIZE];
    absolute_path(".", folder);
    Text after = TEXT(ids);
    for (const Entry *job = tracking->after.jobs.at;
         job < tracking->after.jobs.at + tracking->after.jobs.count; job++)
        text_add(&after, "%s%s", after.length ? "," : "", name_for_rerun(job));
    Entry entry = *details;
    entry_set_process(&entry, self, getpid());
    entry.id = tracking->id;
    entry.name = argument(tracking->arguments, "name");
    entry.folder = folder;
    entry.after = after.length ? ids : NULL;
    entry.detached = argument(tracking->arguments, "detach");
    entry.submitted = entry.started ? entry.started : clock_epoch_ms();
    spool_begin(&tracking->entry, &tracking->history, &entry);
    if (entry.detached || entry.kind == ENTRY_BATCH)
        save_command(tracking);
    tracking->accepted = true;
}

void tracking_announce_dependencies(const Tracking *tracking)
{
    char buffer[MESSAGE_SIZE / 2];
    Text text = TEXT(buffer);
    for (const Entry *job = tracking->after.jobs.at;
         job < tracking->after.jobs.at + tracking->after.jobs.count; job++)
        if (!job->state) {
            text_separate(&text, ", ");
            text_add_entry_name(&text, job);
        }
    if (text.length && !argument(tracking->arguments, "quiet"))
        print_message("waiting for %s to pass", buffer);
}

JobFacts tracking_refuse(const Entry *dependency)
{
    bool is_lost = dependency->state == OUTCOME_LOST;
    JobFacts facts = {.wait_status = W_EXITCODE(EXIT_LAUNCHER_FAILED, 0),
                      .refusal = is_lost ? REFUSAL_DEPENDENCY_LOST : REFUSAL_DEPENDENCY_FAILED};
    Text detail = TEXT(facts.detail);
    text_add_entry_name(&detail, dependency);
    text_add(&detail, ", which it was to follow, ");
    text_add_result(&detail, dependency);
    print_message("cancelled: %s", facts.detail);
    return facts;
}

void tracking_note_signal(Tracking *tracking, JobFacts *facts, int signal, pid_t sender)
{
    const Entry *entry = &tracking->entry.entry;
    spool_reload(&tracking->entry);
    if (signal) {
        facts->wait_status = W_EXITCODE(0, signal);
        facts_add_signal(facts, signal, process_is_init(sender));
    }
    if (entry->cancelled) {
        facts_add_stop(facts, STOP_KILL);
        COPY(facts->detail, entry->killer ? entry->killer : "");
    }
}

JobResult tracking_record(Tracking *tracking, const JobFacts *facts)
{
    JobResult result = job_result(facts);
    Entry end = entry_of_result(&result);
    spool_finish(&tracking->entry, &end);
    return result;
}

void tracking_file(Tracking *tracking)
{
    if (!tracking->accepted)
        return;
    Child filer = history_file_in_background(&tracking->history);
    if (filer.pid > 0)
        poll(&(struct pollfd){.fd = filer.socket, .events = POLLIN}, 1, FILING_ALLOWANCE_MS);
    close_fd(&filer.socket);
}

void tracking_file_without_waiting(Tracking *tracking)
{
    Child filer = history_file_in_background(&tracking->history);
    close_fd(&filer.socket);
}

const char *tracking_on_end(const Tracking *tracking)
{
    const char *given = argument(tracking->arguments, "on-end");
    return given ? given : tracking->usual_on_end;
}

static _Noreturn void become_on_end(const Tracking *tracking, const JobResult *result,
                                    const char *log)
{
    const char *name = argument(tracking->arguments, "name");
    char status[16], host[HOST_SIZE];
    snprintf(status, sizeof status, "%d", result_exit_status(result->outcome, result->status));
    Text own = TEXT(host);
    text_add_host(&own);
    Entry end = entry_of_result(result);
    Variables variables = {0};
    variables_set(&variables, "GPUSET_JOB", tracking->id);
    variables_set(&variables, "GPUSET_STATUS", status);
    variables_set(&variables, "GPUSET_LOG", log ? log : "");
    variables_set(&variables, "GPUSET_NAME", name ? name : "");
    variables_set(&variables, "GPUSET_STATE", entry_state_name(&end));
    variables_set(&variables, "GPUSET_CAUSE", end.cause ? end.cause : "");
    variables_set(&variables, "GPUSET_HOST", host);
    InheritedSignals defaults = {.child_action.sa_handler = SIG_DFL};
    sigemptyset(&defaults.mask);
    signals_restore(&defaults);
    environ = tracking->environment.at;
    Error error;
    char *command = (char *)tracking_on_end(tracking);
    if (variables_apply(&variables, &error))
        exec_command((char *[]){"/bin/sh", "-c", command, NULL}, environ, &error);
    _exit(EXIT_CANNOT_RUN);
}

void tracking_run_on_end(const Tracking *tracking, const JobResult *result, const char *log)
{
    if (!*tracking_on_end(tracking))
        return;
    signal(SIGCHLD, SIG_DFL);
    int status = W_EXITCODE(EXIT_CANNOT_RUN, 0);
    pid_t child = fork();
    if (child == 0)
        become_on_end(tracking, result, log);
    if (child > 0)
        waitpid(child, &status, 0);
    if (status)
        print_message("the command of --on-end failed with status %d", exit_status_of(status));
}
