#include "cli/fix/kill_names.h"
#include "batch/lookup.h"

static bool add_copy(Entries *entries, const Entry *entry, Error *error)
{
    return entries_add_copy(entries, entry) || fail_no_memory(error);
}

static bool add_queued_line(History *history, Entry line, Named *named, Error *error)
{
    Entry batch;
    bool found = history_find(history, line.batch, &batch, error) &&
                 (!batch.on_slurm || fail(error, ERROR_IMPOSSIBLE,
                                          "Slurm has that line; cancel its task with scancel, or "
                                          "the whole batch with 'gpuset kill FILE'"));
    line.pid = batch.pid;
    line.start = batch.start;
    entry_free(&batch);
    return found && add_copy(&named->unleased, &line, error);
}

static bool add_job(History *history, const char *id, const Entry *job, Named *named, Error *error)
{
    const Store *store = &history->session->store;
    if ((job->id || job->key) && !add_copy(&named->jobs, job, error))
        return false;
    if (job->state) {
        Text message = error_begin(error, ERROR_IMPOSSIBLE);
        text_add_entry_name(&message, job);
        text_add(&message, " has no lease to end: it ");
        text_add_result(&message, job);
        return false;
    }
    if (leases_find(store->live, store->live_count, id, store->self->uid) ||
        !(job->id || job->key)) {
        words_add(&named->names, "%s", id);
        return true;
    }
    return job->kind == ENTRY_LINE ? add_queued_line(history, *job, named, error)
                                   : add_copy(&named->unleased, job, error);
}

static bool add_word(History *history, const char *word, Named *named, Error *error)
{
    char id[LEASE_ID_SIZE];
    Entry job;
    bool found = job_or_lease_find(history, word, id, &job, error) &&
                 session_read_leases(history->session, SCAN_ALL, error);
    if (!found && error->cause == CAUSE_NO_SUCH_JOB && !strchr(word, ':')) {
        if (lease_id_is_valid(word))
            error_set(error, ERROR_IMPOSSIBLE, "there is no lease %s; see 'gpuset queue'", word);
        else
            error_set(error, ERROR_USAGE,
                      "'%.80s' is neither a PID nor a lease ID, nor a job of yours; see 'gpuset "
                      "ps' and 'gpuset jobs', or use -g for a GPU",
                      word);
    }
    found = found && add_job(history, id, &job, named, error);
    entry_free(&job);
    return found;
}

bool named_find(Session *session, char *const *words, Named *named, Error *error)
{
    History history = history_of(session);
    *named = (Named){0};
    for (int64_t pid; *words; words++)
        if (parse_number(*words, 1, INT32_MAX, &pid))
            words_add(&named->names, "%s", *words);
        else if (!(*words)[strspn(*words, "0123456789")])
            return fail(
                error, ERROR_USAGE,
                "'%.80s' is neither a PID nor a lease ID; see 'gpuset ps', or use -g for a GPU",
                *words);
        else if (!add_word(&history, *words, named, error))
            return false;
    return !named->names.out_of_memory || fail_no_memory(error);
}

void named_free(Named *named)
{
    words_free(&named->names);
    entries_free(&named->unleased);
    entries_free(&named->jobs);
}
