#include "batch/awaited.h"
#include "base/array.h"
#include "base/exec.h"
#include "batch/locate.h"

#include <stdio.h>
#include <stdlib.h>

#define BEFORE_ASKING_AGAIN (3 * SECOND)
#define LEAST_TIME_TO_ANSWER (5 * SECOND)
#define BETWEEN_LOOKS_AT_REPLIES (20 * MILLISECOND)

static const char *text_in(const json_t *row, const char *key)
{
    return json_string_value(json_object_get(row, key));
}

static bool ask_to_wait(Question *question, const char *sent_to, int64_t timeout, Error *error)
{
    Place place;
    *question = (Question){0};
    if (!place_parse(sent_to, &place))
        return fail(error, ERROR_SYSTEM, "the history says that it went to '%.200s'", sent_to);
    char limit[48] = "--quiet";
    if (timeout != FOREVER)
        snprintf(limit, sizeof limit, "--timeout=%.3f",
                 (double)larger(timeout, 0) / (double)SECOND);
    char *words[] = {"wait", "--json", limit, HERE_WORD, "--", place.job, NULL};
    bool is_asked = question_ask(question, place.host, USUAL_HOST_TIMEOUT,
                                 &(Call){.flags = CALL_NEAR_FOLDER, .words = words}, error);
    question->may_last = timeout > 0;
    return is_asked;
}

/* A batch has a row for each line, and the first that has not passed tells why. */
static void take_result(Entry *job, const json_t *rows, int status)
{
    const json_t *row = json_array_get(rows, 0);
    for (size_t i = json_array_size(rows); i-- > 0;)
        if (text_in(json_array_get(rows, i), "cause"))
            row = json_array_get(rows, i);
    Outcome state = status ? outcome_named(text_in(row, "state")) : OUTCOME_PASSED;
    entry_update(job, &(Entry){.state = status && state <= OUTCOME_PASSED ? OUTCOME_FAILED : state,
                               .status = status,
                               .cause = text_in(row, "cause")});
}

/* False if it does not tell how the job stands. */
static bool take_reply(const Question *question, Entry *job, json_t **rows, Error *error)
{
    const Reply *reply = question->replies;
    json_t *document = reply_parse(reply), *listed = json_object_get(document, "jobs");
    bool is_told = json_is_array(listed);
    if (is_told) {
        json_decref(*rows);
        *rows = json_incref(listed);
    } else {
        /* A signal that ends the server's `wait` says nothing of the job. */
        bool is_lost = reply->status == UNKNOWN || reply->status > 128;
        error_set(error, is_lost ? ERROR_BUSY : ERROR_IMPOSSIBLE, "%s: %s",
                  question->servers.at->host,
                  reply->failure[0] ? reply->failure : "its gpuset has ended without a word");
    }
    if (is_told && !json_is_true(json_object_get(document, "timed_out")))
        take_result(job, listed, reply->status);
    json_decref(document);
    return is_told;
}

/* What is known of a job elsewhere before its server has been asked. */
static void stand_for(Entry *job, const char *sent_to)
{
    Entry standing = {0};
    entry_update(&standing, &(Entry){.id = job->id,
                                     .name = job->name ? job->name : sent_to,
                                     .sent_to = sent_to,
                                     .learns_status = true});
    entry_free(job);
    *job = standing;
}

/* For a job that this machine does not know. `error` says so, and stays if no server has it. */
static bool stand_for_unknown(History *history, const char *hosts, const char *word, Entry *job,
                              Error *error)
{
    Place place;
    if (!job_locate(history, hosts, word, &place, error) || !place.host[0])
        return false;
    char sent_to[sizeof place];
    snprintf(sent_to, sizeof sent_to, "%s@%s", place.job, place.host);
    stand_for(job, sent_to);
    return true;
}

bool job_find_anywhere(History *history, const char *hosts, const char *word, int64_t until,
                       Entry *job, json_t **rows, Error *error)
{
    json_t *listed = NULL;
    if (rows)
        *rows = NULL;
    /* One reading tells both where the job is and how it stands: it may be sent at any moment. */
    bool is_known = job_find(history, word, job, error);
    if (is_known && !job->sent_to)
        return true;
    if (is_known)
        stand_for(job, job->sent_to);
    else if (!stand_for_unknown(history, hosts, word, job, error))
        return false;
    if (!job->sent_to)
        return fail_no_memory(error);

    Question question;
    bool is_told = ask_to_wait(&question, job->sent_to, 0, error);
    until = larger(until, clock_now() + LEAST_TIME_TO_ANSWER);
    while (is_told && question_await(&question, -1, until) && clock_now() < until)
        ;
    is_told = is_told && (question.open || take_reply(&question, job, &listed, error));
    question_close(&question);
    if (!is_told) /* a command must not exit as if it had waited in vain */
        error->kind = ERROR_IMPOSSIBLE;
    if (rows)
        *rows = listed;
    else
        json_decref(listed);
    return is_told;
}

bool awaited_add(AwaitedJobs *awaited, Entry *job, json_t *rows, Error *error)
{
    size_t count = awaited->jobs.count;
    if (ARRAY_APPEND(awaited->waits, count, &(RemoteWait){.rows = rows}) &&
        entries_add(&awaited->jobs, job))
        return true;
    json_decref(rows);
    return fail_no_memory(error);
}

bool awaited_add_elsewhere(AwaitedJobs *awaited, const char *job, const char *host)
{
    char sent_to[sizeof(Place)];
    snprintf(sent_to, sizeof sent_to, "%s@%s", job, host);
    Entry entry = {0};
    stand_for(&entry, sent_to);
    bool is_added = entry.sent_to && awaited_add(awaited, &entry, NULL, &(Error){0});
    entry_free(&entry);
    return is_added;
}

void awaited_free(AwaitedJobs *awaited)
{
    for (size_t i = 0; i < awaited->jobs.count; i++) {
        question_close(&awaited->waits[i].question);
        json_decref(awaited->waits[i].rows);
    }
    free(awaited->waits);
    entries_free(&awaited->jobs);
    *awaited = (AwaitedJobs){0};
}

static void follow(AwaitedJobs *awaited, Entry *job, RemoteWait *wait)
{
    Question *question = &wait->question;
    Error error;
    int64_t timeout = awaited->gives_up_at ? awaited->gives_up_at - clock_now() : FOREVER;
    if (!question->open && (clock_now() < wait->ask_at || timeout <= 0))
        return;
    bool is_asked = question->open || ask_to_wait(question, job->sent_to, timeout, &error);
    if (is_asked && question_await(question, -1, 0))
        return;
    bool is_told = is_asked && take_reply(question, job, &wait->rows, &error);
    question_close(question);
    wait->ask_at = clock_now() + BEFORE_ASKING_AGAIN;
    COPY(awaited->trouble, is_told || error.kind != ERROR_BUSY ? "" : error.message);
    if (!is_told && error.kind != ERROR_BUSY)
        entry_update(job,
                     &(Entry){.state = OUTCOME_ENDED, .status = UNKNOWN, .cause = error.message});
}

const Entry *awaited_refresh(AwaitedJobs *awaited, History *history)
{
    Entries *jobs = &awaited->jobs;
    const Entry *failure = NULL;
    jobs_refresh(history, jobs, &awaited->pace);
    for (size_t i = 0; i < jobs->count; i++) {
        Entry *job = &jobs->at[i];
        if (job->sent_to && job->pid) /* it has just been sent, and that is not its result */
            stand_for(job, job->sent_to);
        if (job->sent_to && !job->state) {
            follow(awaited, job, &awaited->waits[i]);
            awaited->pace.next_at =
                smaller(awaited->pace.next_at, clock_now() + BETWEEN_LOOKS_AT_REPLIES);
        }
        if (!failure && job->state && job->state != OUTCOME_PASSED)
            failure = job;
    }
    return failure;
}

bool awaited_have_finished(const AwaitedJobs *awaited)
{
    return jobs_have_finished(&awaited->jobs);
}

bool awaited_expects_reply(const AwaitedJobs *awaited)
{
    for (size_t i = 0; i < awaited->jobs.count; i++)
        if (awaited->waits[i].question.open)
            return true;
    return false;
}
