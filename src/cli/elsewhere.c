#include "cli/elsewhere.h"
#include "base/files.h"
#include "base/signals.h"
#include "batch/lookup.h"
#include "remote/ask.h"
#include "remote/relay.h"
#include "remote/relay_input.h"

#include <stdlib.h>
#include <sys/wait.h>

const char *elsewhere_hosts(const Arguments *arguments, const Session *session)
{
    return argument(arguments, HERE_OPTION) ? "" : session->config.hosts;
}

static bool locate(const Arguments *arguments, History *history, const char *word, Place *place,
                   Error *error)
{
    Elsewhere elsewhere = arguments->command->elsewhere;
    if (elsewhere == ELSEWHERE_BUT_PIDS && !word[strspn(word, "0123456789")]) {
        *place = (Place){0};
        return true;
    }
    if (!job_locate(history, elsewhere_hosts(arguments, history->session), word, place, error))
        return false;
    if (elsewhere == ELSEWHERE_UNLESS_SENT && place->was_sent)
        place->host[0] = '\0';
    return true;
}

int elsewhere_call(const Arguments *arguments, const WordList *words, const char *host)
{
    Servers servers;
    Error error;
    if (words->out_of_memory || !servers_parse(host, USUAL_HOST_TIMEOUT, &servers, &error))
        exit_for_lack_of_memory();
    /* Only `rerun` needs the environment, for the secrets that it does not keep. */
    bool reruns = arguments->command->elsewhere == ELSEWHERE_UNLESS_SENT;
    Call call = {.flags = CALL_NEAR_FOLDER | CALL_RELAYS | (reruns ? CALL_WITH_ENVIRONMENT : 0),
                 .words = words->at};
    call_describe_terminal(&call);

    InheritedSignals inherited = signals_block_all();
    int signals = signals_open(0);
    int wait_status =
        relay_run(&servers, servers.at, &call, server_call(servers.at, &call), signals);
    if (wait_status == UNKNOWN)
        error_set(&error, ERROR_SYSTEM, "%s: %s", host, servers.at->failure);
    servers_close(&servers);
    close_fd(&signals);
    signals_restore(&inherited);
    if (wait_status == UNKNOWN)
        return command_fail(arguments, &error);
    output_note_foreign_json();
    return end_like(wait_status);
}

void elsewhere_call_quietly(char **words, const char *host)
{
    Question question;
    Call call = {.flags = CALL_NEAR_FOLDER, .words = words};
    bool is_asked = question_ask(&question, host, USUAL_HOST_TIMEOUT, &call, &(Error){0});
    question.may_last = true;
    while (is_asked && question_await(&question, -1, FOREVER))
        ;
    question_close(&question);
}

static int run_on_host(const Arguments *arguments, const Place *places, const char *host)
{
    WordList words = {0};
    arguments_repeat(arguments, "", &words);
    words_add(&words, "--" HERE_OPTION);
    words_add(&words, "--");
    for (int i = 0; i < arguments->word_count; i++)
        if (same(places[i].host, host))
            words_add(&words, "%s", places[i].job);
    int status = elsewhere_call(arguments, &words, host);
    words_free(&words);
    return status;
}

static bool is_first_of_host(const Place *places, int index)
{
    for (int i = 0; i < index; i++)
        if (same(places[i].host, places[index].host))
            return false;
    return true;
}

static int run_everywhere(const Arguments *arguments, Session *session, const Place *places)
{
    Arguments local = *arguments;
    local.words = allocate((size_t)arguments->word_count + 1, sizeof *local.words);
    local.word_count = 0;
    int status = EXIT_SUCCESS;
    for (int i = 0; i < arguments->word_count; i++) {
        if (!places[i].host[0]) {
            local.words[local.word_count++] = arguments->words[i];
        } else if (is_first_of_host(places, i)) {
            int there = run_on_host(arguments, places, places[i].host);
            status = status ? status : there;
        }
    }
    int here = local.word_count ? arguments->command->run(&local, session) : EXIT_SUCCESS;
    free(local.words);
    return status ? status : here;
}

int elsewhere_run(const Arguments *arguments, Session *session)
{
    if (!arguments->word_count || argument(arguments, HERE_OPTION) || argument(arguments, "hosts"))
        return arguments->command->run(arguments, session);
    History history = history_of(session);
    Place *places = allocate((size_t)arguments->word_count, sizeof *places);
    Error error;
    bool is_located = true;
    for (int i = 0; is_located && i < arguments->word_count; i++) {
        is_located = locate(arguments, &history, arguments->words[i], &places[i], &error);
        if (is_located && argument(arguments, "json") && !same(places[i].host, places->host))
            is_located = fail(&error, ERROR_USAGE,
                              "with --json, name the jobs of one server at a time; '%.80s' and "
                              "'%.80s' are on different ones",
                              arguments->words[0], arguments->words[i]);
    }
    int status =
        is_located ? run_everywhere(arguments, session, places) : command_fail(arguments, &error);
    job_find_end();
    free(places);
    return status;
}
