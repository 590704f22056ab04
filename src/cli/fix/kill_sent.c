#include "cli/fix/kill_sent.h"
#include "batch/awaited.h"
#include "cli/elsewhere.h"

bool any_job_was_sent(History *history, const Entries *jobs)
{
    for (Entry *job = jobs->at; job < jobs->at + jobs->count; job++) {
        if (job->kind == ENTRY_JOB && !job->state)
            job_refresh(history, job);
        if (job->sent_to && place_parse(job->sent_to, &(Place){0}))
            return true;
    }
    return false;
}

static void ask_to_kill(const Arguments *arguments, const Place *place)
{
    WordList words = {0};
    arguments_repeat(arguments, "mine user all-users yes " HERE_OPTION, &words);
    words_add(&words, "--yes");
    words_add(&words, "--" HERE_OPTION);
    words_add(&words, "--");
    words_add(&words, "%s", place->job);
    if (words.out_of_memory)
        exit_for_lack_of_memory();
    elsewhere_call_quietly(words.at, place->host);
    words_free(&words);
}

static bool has_ended(History *history, const char *sent_to)
{
    Entry there;
    bool is_told = job_find_anywhere(history, "", sent_to, FOREVER, &there, NULL, &(Error){0});
    bool is_over = is_told && there.state;
    entry_free(&there);
    return is_over;
}

bool end_sent_jobs(const Arguments *arguments, History *history, const Entries *jobs)
{
    bool have_all_ended = true;
    for (const Entry *job = jobs->at; job < jobs->at + jobs->count; job++) {
        Place place;
        if (!job->sent_to || !place_parse(job->sent_to, &place))
            continue;
        /* The server's `kill` fails if the job's sender was quicker, so the job's state decides. */
        ask_to_kill(arguments, &place);
        if (has_ended(history, job->sent_to)) {
            print_message("the job had just started on %s, and has ended there", place.host);
            continue;
        }
        print_message("the job has just started on %s, and may still run; try 'gpuset kill %s'",
                      place.host, job->sent_to);
        have_all_ended = false;
    }
    return have_all_ended;
}
