#include "batch/rerun.h"
#include "base/files.h"
#include "base/tool.h"
#include "batch/journal.h"
#include "batch/signals.h"
#include "history/filing.h"
#include "history/saved_command.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define START_ALLOWANCE (10 * MINUTE)

enum { MOST_NAMED_LINES = 20 };

/* Adds --after for the job's latest rerun, unless that has passed. */
static void add_dependency(History *history, const char *id, WordList *options)
{
    Entry job = {0};
    Error forgotten;
    char latest[LEASE_ID_SIZE];
    COPY(latest, id);
    for (int i = 0; i < MOST_RERUNS && history_find(history, latest, &job, &forgotten) &&
                    job.rerun && job.state != OUTCOME_PASSED;
         i++) {
        COPY(latest, job.rerun);
        entry_free(&job);
    }
    /* A file stands for its newest batch, which may have run the failed lines again. */
    bool is_file = job.kind == ENTRY_BATCH && job.state && job.file && job.file[0] == '/';
    if (job.state != OUTCOME_PASSED)
        words_add(options, "--after=%s", is_file ? job.file : latest);
    entry_free(&job);
}

static const char *value_in(const SavedCommand *saved, const char *name)
{
    const char *value = NULL;
    for (char **entry = saved->environment; *entry && !value; entry++)
        value = variable_entry_value(*entry, name);
    return value;
}

/* The job gets its old variables, which must not lead it out of what the caller was given, or into
 * a scheduler's job that is over. */
static bool check_same_grant(const Session *session, const SavedCommand *saved, Error *error)
{
    Variables variables = {0};
    variables_set_scheduler_job(&variables);
    if (session->environment.runtime.mask)
        session->vendor->set_mask(&variables, &(RuntimeSettings){0});
    for (const Variable *at = variables.at; at < variables.at + variables.count; at++) {
        const char *then = value_in(saved, at->name), *now = getenv(at->name);
        /* Unset counts as empty, but for the mask: an empty one allows no GPU. */
        if (!same(then ? then : "", now ? now : "") ||
            (!then && now && same(at->name, session->vendor->terms.mask_variable)))
            return fail(error, ERROR_IMPOSSIBLE,
                        "its %s was '%.80s' and yours is '%.80s', so it could take GPUs that you "
                        "were not given; start it by hand, or a batch with --resume",
                        at->name, then ? then : "(unset)", now ? now : "(unset)");
    }
    return true;
}

/* The secrets that were not kept come from the caller. `missing` gets those that it lacks too. */
static void add_environment(WordList *environment, const SavedCommand *saved, Text *missing)
{
    for (char **entry = saved->environment; *entry; entry++) {
        const char *callers = strchr(*entry, '=') ? NULL : getenv(*entry);
        if (strchr(*entry, '=')) {
            words_add(environment, "%s", *entry);
        } else if (callers) {
            words_add(environment, "%s=%s", *entry, callers);
        } else {
            text_separate(missing, ", ");
            text_add(missing, "%s", *entry);
        }
    }
}

static char *run_saved(const Rerun *rerun, const SavedCommand *saved, const WordList *options,
                       const char *input, Error *error)
{
    WordList words = {0}, environment = {0};
    const char *first[] = {"gpuset", saved->words[0], "--detach", "--json"};
    for (size_t i = 0; i < LENGTH(first); i++)
        words_add(&words, "%s", first[i]);
    for (size_t i = 0; i < options->count; i++)
        words_add(&words, "%s", options->at[i]);
    char **word = saved->words + 1;
    for (; *word && !same(*word, "--"); word++)
        words_add(&words, "%s", *word);
    for (size_t i = 0; i < rerun->changes->count; i++)
        words_add(&words, "%s", rerun->changes->at[i]);
    for (; *word; word++)
        words_add(&words, "%s", *word);
    char names[MESSAGE_SIZE / 2];
    Text missing = TEXT(names);
    add_environment(&environment, saved, &missing);

    char *output = NULL;
    mode_t own = umask(saved->umask);
    if (words.out_of_memory || options->out_of_memory || environment.out_of_memory)
        (void)fail_no_memory(error);
    else
        output =
            tool_run(&(Tool){.words = (const char *const *)words.at,
                             .input = input,
                             .timeout = START_ALLOWANCE,
                             .program = "/proc/self/exe",
                             .folder = saved->folder,
                             .environment = environment.at ? environment.at : saved->environment},
                     error);
    umask(own);
    if (output && missing.length)
        rerun->on_missing_secrets(names);
    words_free(&words);
    words_free(&environment);
    return output;
}

/* Returns what it printed with --json, or NULL. */
static json_t *start_saved(const Rerun *rerun, const char *id, const WordList *options,
                           const char *input, Error *error)
{
    History *history = rerun->history;
    SavedCommand saved;
    char *output = NULL;
    if (!saved_command_load(history, id, &saved)) {
        error_set(error, ERROR_IMPOSSIBLE,
                  "the history no longer has its folder and environment; start it by hand");
    } else if (access(saved.folder, X_OK) < 0) {
        error_set(error, ERROR_IMPOSSIBLE, "its folder %s: %s; start it by hand", saved.folder,
                  strerror(errno));
    } else if (check_same_grant(history->session, &saved, error)) {
        output = run_saved(rerun, &saved, options, input, error);
    }
    json_t *answer = output ? json_loads(output, 0, NULL) : NULL;
    if (output && !json_string_value(json_object_get(answer, "id"))) {
        error_set(error, ERROR_SYSTEM,
                  "it may have started, but did not say so; see 'gpuset jobs'");
        json_decref(answer);
        answer = NULL;
    }
    free(output);
    words_free(&saved.fields);
    return answer;
}

static bool check_repeatable(const Entry *job, Error *error)
{
    if (!job->state)
        return fail(error, ERROR_IMPOSSIBLE,
                    "it is still %s; wait for it, or end it with 'gpuset kill'",
                    entry_state_name(job));
    if (job->kind == ENTRY_JOB && !job->detached)
        return fail(error, ERROR_IMPOSSIBLE,
                    "it was not detached, so its environment was not kept; start it by hand");
    if (job->kind == ENTRY_BATCH && (!job->file || job->file[0] != '/'))
        return fail(error, ERROR_IMPOSSIBLE,
                    "it read its lines from a pipe; give them to 'gpuset batch --resume' again");
    if (job->file_replaced)
        return fail(error, ERROR_IMPOSSIBLE,
                    "its file was replaced by another; 'gpuset rerun --failed' runs its lines that "
                    "failed");
    return job->kind != ENTRY_LINE || job->id ||
           fail(error, ERROR_IMPOSSIBLE,
                "it never started here; 'gpuset rerun FILE' runs all lines that have not passed");
}

static bool rerun_whole(const Rerun *rerun, Entry *job, Error *error)
{
    WordList options = {0};
    char id[LEASE_ID_SIZE];
    for (const char *after = job->after; after && text_next_entry(&after, id, sizeof id);)
        add_dependency(rerun->history, id, &options);
    if (job->kind == ENTRY_BATCH)
        words_add(&options, "--resume");
    json_t *answer = start_saved(rerun, job->id, &options, NULL, error);
    if (answer) {
        history_revise(rerun->history, job,
                       &(Entry){.rerun = json_string_value(json_object_get(answer, "id"))});
        if (job->sent_to)
            rerun_tell_server(job);
        rerun->on_start(job, job->rerun, json_string_value(json_object_get(answer, "log")));
        rerun->on_queued(job, 0);
    }
    json_decref(answer);
    words_free(&options);
    return answer != NULL;
}

static bool is_line(const Entry *job)
{
    return job->kind == ENTRY_LINE && job->logs && job->key && job->file && job->batch;
}

/* The lines of one batch among those that are to run again, as indexes into their list. */
typedef struct {
    JobList *jobs;
    size_t *at;
    size_t count;
} Siblings;

static const Entry *sibling_at(const Siblings *siblings, size_t index)
{
    return job_list_at(siblings->jobs, siblings->at[index]);
}

/* A batch that still runs takes the line up again itself. */
static bool ask_batch(const Rerun *rerun, BatchLines *current, const Journal *journal,
                      const Entry *line, Error *error)
{
    const Entry *batch = batch_lines_batch(current);
    const Entry *now = batch_lines_with_key(current, line->key);
    if (batch->on_slurm || batch->key || batch->file_replaced || !now || !now->state)
        return fail(error, ERROR_IMPOSSIBLE,
                    "its batch is still running, and cannot take it up again now; wait for that");
    if (rerun->changes->count)
        return fail(error, ERROR_IMPOSSIBLE,
                    "its batch is still running, with its own request; wait for that, or leave the "
                    "options out");
    Attempt attempt = {.line = (int32_t)now->line};
    COPY(attempt.key, line->key);
    if (!journal_again(journal, &attempt, error))
        return false;
    Process process = {.pid = (pid_t)batch->pid, .start = batch->start};
    if (!batch_control_send(&process, -attempt.line))
        return fail(error, ERROR_IMPOSSIBLE, "cannot reach its batch: %s; try again",
                    strerror(errno));
    rerun->on_start(line, batch->id, batch->log);
    rerun->on_queued(line, 0);
    return true;
}

static bool rerun_in_batch(const Rerun *rerun, const Entry *batch, const Siblings *siblings)
{
    Error error;
    Journal journal = {.fd = -1};
    BatchLines *current = batch_lines_read(rerun->history, batch, &error);
    bool asked = current && journal_open(&journal, batch->logs, &error);
    size_t next = 0;
    while (asked && next < siblings->count) {
        asked = ask_batch(rerun, current, &journal, sibling_at(siblings, next), &error);
        next += asked;
    }
    if (!asked)
        rerun->on_failure(sibling_at(siblings, next), &error);
    close_fd(&journal.fd);
    batch_lines_free(current);
    return asked;
}

/* The input of `batch --again`, which the caller frees; or NULL. */
static char *list_lines(const Siblings *siblings)
{
    size_t size = siblings->count * (JOB_KEY_SIZE + LEASE_ID_SIZE) + 1;
    char *buffer = malloc(size);
    if (!buffer)
        return NULL;
    Text list = text_over(buffer, size);
    for (size_t i = 0; i < siblings->count; i++) {
        const Entry *line = sibling_at(siblings, i);
        text_add(&list, "%s %s\n", line->key, line->id);
    }
    return buffer;
}

static void report_new_batch(const Rerun *rerun, const Siblings *siblings, const json_t *answer)
{
    const char *id = json_string_value(json_object_get(answer, "id"));
    const char *log = json_string_value(json_object_get(answer, "log"));
    bool names_each = siblings->count <= MOST_NAMED_LINES;
    for (size_t i = 0; i < siblings->count; i++) {
        const Entry *line = sibling_at(siblings, i);
        rerun->on_start(line, id, log);
        if (names_each)
            rerun->on_queued(line, 0);
    }
    if (!names_each)
        rerun->on_queued(sibling_at(siblings, 0), siblings->count - 1);
}

static bool rerun_as_new_batch(const Rerun *rerun, const Siblings *siblings)
{
    char batch[LEASE_ID_SIZE];
    COPY(batch, sibling_at(siblings, 0)->batch);
    Error error;
    WordList options = {0};
    words_add(&options, "--again");
    char *input = list_lines(siblings);
    json_t *answer = NULL;
    if (input)
        answer = start_saved(rerun, batch, &options, input, &error);
    else
        (void)fail_no_memory(&error);
    bool started = answer;
    if (started)
        report_new_batch(rerun, siblings, answer);
    else
        rerun->on_failure(sibling_at(siblings, 0), &error);
    json_decref(answer);
    words_free(&options);
    free(input);
    return started;
}

static bool rerun_siblings(const Rerun *rerun, const Siblings *siblings)
{
    const Entry *first = sibling_at(siblings, 0);
    Entry batch;
    Error error;
    bool started = false;
    if (!history_find(rerun->history, first->file, &batch, &error))
        rerun->on_failure(first, &error);
    else if (!batch.state && batch.logs && same(batch.logs, first->logs))
        started = rerun_in_batch(rerun, &batch, siblings);
    else
        started = rerun_as_new_batch(rerun, siblings);
    entry_free(&batch);
    return started;
}

static bool is_repeatable(const Rerun *rerun, const Entry *job)
{
    Error error;
    bool is_fit = check_repeatable(job, &error);
    if (!is_fit)
        rerun->on_failure(job, &error);
    return is_fit;
}

/* One batch's lines at a time. `waiting` has those whose turn has not come. */
static bool rerun_lines(const Rerun *rerun, JobList *jobs, size_t *waiting, size_t count)
{
    bool all = true;
    while (count > 0) {
        char logs[PATH_MAX];
        COPY(logs, job_list_at(jobs, waiting[0])->logs);
        Siblings siblings = {.jobs = jobs, .at = waiting};
        for (size_t i = 0; i < count; i++) {
            size_t index = waiting[i];
            if (!same(job_list_at(jobs, index)->logs, logs))
                continue;
            waiting[i] = waiting[siblings.count];
            waiting[siblings.count++] = index;
        }
        all &= rerun_siblings(rerun, &siblings);
        waiting += siblings.count;
        count -= siblings.count;
    }
    return all;
}

static int by_submission(const void *a, const void *b)
{
    return compare(entry_sequence(a), entry_sequence(b));
}

bool rerun_jobs(const Rerun *rerun, JobList *jobs)
{
    size_t *lines = calloc(jobs->count + 1, sizeof *lines), line_count = 0;
    if (!lines)
        return false;
    bool all = true;
    for (size_t i = 0; i < jobs->count; i++) {
        const Entry *job = job_list_at(jobs, i);
        if (is_line(job) && is_repeatable(rerun, job))
            lines[line_count++] = i;
        else if (is_line(job))
            all = false;
    }
    all &= rerun_lines(rerun, jobs, lines, line_count);
    free(lines);

    /* A job comes after the lines and the jobs that it was to follow. */
    Entries *others = &jobs->entries;
    if (others->count)
        qsort(others->at, others->count, sizeof(Entry), by_submission);
    for (size_t i = 0; i < others->count; i++) {
        Entry *job = &others->at[i];
        Error error;
        if (is_line(job) || (check_repeatable(job, &error) && rerun_whole(rerun, job, &error)))
            continue;
        rerun->on_failure(job, &error);
        all = false;
    }
    return all;
}
