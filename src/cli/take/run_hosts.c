#include "cli/take/run_hosts.h"
#include "base/files.h"
#include "base/quoting.h"
#include "batch/locate.h"
#include "cli/elsewhere.h"
#include "cli/hosts.h"
#include "cli/take/detach.h"
#include "cli/take/job_options.h"
#include "remote/race.h"
#include "remote/relay.h"
#include "remote/relay_input.h"
#include "supervisor/caller.h"

#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Once one server has queued a detached job, a slow one does not keep the user waiting. */
#define TIME_FOR_OTHER_ANSWERS SECOND

typedef struct {
    const Arguments *arguments;
    Tracking tracking;
    Servers servers;
    WordList words;
    char usual_on_end[sizeof SENT_ON_END "=" + CONFIG_LINE_SIZE];
    Call call;
    Race race;
    int signals;
    JobFacts facts; /* of a job that does not start */
    int log;        /* of --detach, until it has left the terminal; else -1 */
    char log_path[PATH_MAX];
} Sender;

static bool check_options(const Arguments *arguments, const Session *session, Error *error)
{
    Request request;
    JobSpec job;
    return request_parse(&arguments->request, &request, error) &&
           job_from_arguments(arguments, &job, &request, error) &&
           servers_check_options(arguments, session, error) &&
           (arguments->word_count || request.dry_run ||
            fail(error, ERROR_USAGE,
                 "there is no command to run; write 'gpuset run --hosts [LIST] -- COMMAND'"));
}

static void describe_call(Sender *self)
{
    const Arguments *arguments = self->arguments;
    arguments_repeat(arguments, "hosts timeout after json log", &self->words);
    snprintf(self->usual_on_end, sizeof self->usual_on_end, SENT_ON_END "=%s",
             self->tracking.usual_on_end);
    if (self->log_path[0])
        words_add(&self->words, "--log=%s", self->log_path);
    words_add(&self->words, "--" OFFER_OPTION);
    words_add(&self->words, "--");
    for (int i = 0; i < arguments->word_count; i++)
        words_add(&self->words, "%s", arguments->words[i]);
    if (self->words.out_of_memory)
        exit_for_lack_of_memory();
    self->call = (Call){.flags = CALL_IN_FOLDER | CALL_WITH_ENVIRONMENT | CALL_OFFERS,
                        .words = self->words.at,
                        .variable = self->usual_on_end};
    if (self->log_path[0])
        return;
    self->call.flags |= CALL_RELAYS;
    call_describe_terminal(&self->call);
}

static void accept_job(Sender *self)
{
    if (self->tracking.accepted)
        return;
    char *command = shell_join_words(self->arguments->words);
    tracking_accept(&self->tracking, &(Entry){.command = command,
                                              .log = self->log_path[0] ? self->log_path : NULL,
                                              .learns_status = true});
    free(command);
}

static void leave_terminal(Sender *self)
{
    if (self->log < 0)
        return;
    const Race *race = &self->race;
    bool runs = race->state == RACE_WON;
    detach_print(self->arguments, &(Entry){.id = self->tracking.id,
                                           .name = argument(self->arguments, "name"),
                                           .log = self->log_path,
                                           .gpus = runs ? race_winner(race)->offer.gpus : NULL,
                                           .host = runs ? race->winner->host : NULL,
                                           .started = runs});
    detach_leave(self->log);
    self->log = -1;
}

/* `gpuset kill` asks only for a clean-up where it finds no process on a GPU. */
static void read_entry(Sender *self)
{
    SpoolFile *entry = &self->tracking.entry;
    spool_reload(entry);
    if (entry->entry.cleanup && !entry->entry.cancelled)
        spool_amend(entry, &(Entry){.cancelled = true});
}

/* Returns whether the job is to stop waiting. */
static bool hear_signals(Sender *self)
{
    SpoolFile *entry = &self->tracking.entry;
    for (struct signalfd_siginfo info; read(self->signals, &info, sizeof info) == sizeof info;) {
        int signal = (int)info.ssi_signo;
        if (signal == SIGTSTP)
            raise_by_default(signal);
        if (signal == SIGNAL_TO_READ_ENTRY)
            read_entry(self);
        bool is_to_stop =
            signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
        if (is_to_stop && !signal_is_ignored(signal))
            tracking_note_signal(&self->tracking, &self->facts, signal, (pid_t)info.ssi_pid);
    }
    if (entry->entry.cancelled)
        tracking_note_signal(&self->tracking, &self->facts, SIGTERM, 0);
    return self->facts.stop != STOP_NONE;
}

static bool await_other_jobs(Sender *self)
{
    Tracking *tracking = &self->tracking;
    if (awaited_have_finished(&tracking->after))
        return true;
    accept_job(self);
    tracking_announce_dependencies(tracking);
    leave_terminal(self);
    while (!awaited_have_finished(&tracking->after)) {
        poll(&(struct pollfd){.fd = self->signals, .events = POLLIN}, 1,
             clock_milliseconds_until(tracking->after.pace.next_at));
        if (hear_signals(self))
            return false;
        const Entry *failure = awaited_refresh(&tracking->after, &tracking->history);
        if (failure) {
            self->facts = tracking_refuse(failure);
            return false;
        }
    }
    return true;
}

static void tell_news(void *context, const Server *server, const char *news, bool is_trouble)
{
    const Sender *self = context;
    if (is_trouble || !argument(self->arguments, "quiet"))
        print_message("%s: %s", server->host, news);
}

/* Once an offer has been accepted, signals are left for the job. */
static bool run_race(Sender *self)
{
    Race *race = &self->race;
    *race = (Race){.servers = &self->servers,
                   .call = &self->call,
                   .on_news = tell_news,
                   .context = self,
                   .reconnects =
                       !argument(self->arguments, "wait") && !argument(self->arguments, "no-wait")};
    race_begin(race);
    for (int64_t leaves_at = FOREVER; race->state == RACE_GOES_ON;) {
        if (!race->winner && hear_signals(self))
            return false;
        if (race_is_queued(race) && !race->winner) {
            accept_job(self);
            leaves_at = smaller(leaves_at, clock_now() + TIME_FOR_OTHER_ANSWERS);
            if (!race_awaits_answer(race) || clock_now() >= leaves_at)
                leave_terminal(self);
        }
        if (self->log < 0 || race->winner || !race_is_queued(race))
            leaves_at = FOREVER;
        race_advance(race, race->winner ? -1 : self->signals, leaves_at);
    }
    if (race->state != RACE_CALLED_OFF)
        return true;
    read_entry(self);
    if (hear_signals(self)) /* a signal for this process has ended its ssh too */
        return false;
    Error error;
    error_set(&error, race->status == EXIT_BUSY ? ERROR_BUSY : ERROR_IMPOSSIBLE,
              "no server can run it%s", race->status == EXIT_BUSY ? " now" : "");
    print_message("%s", error.message);
    self->facts = facts_of_error(&error);
    self->facts.wait_status = W_EXITCODE(race->status, 0);
    return false;
}

static int give_up(Sender *self)
{
    Tracking *tracking = &self->tracking;
    servers_close(&self->servers);
    if (self->log >= 0 && !argument(self->arguments, "log"))
        unlink(self->log_path);
    if (tracking->accepted) {
        JobResult result = tracking_record(tracking, &self->facts);
        tracking_run_on_end(tracking, &result, self->log_path);
        tracking_file(tracking);
    }
    return end_like(self->facts.wait_status);
}

/* `gpuset kill` may have come for the job just as a server started it. */
static void record_hand_over(Sender *self, const char *sent_to)
{
    Tracking *tracking = &self->tracking;
    const Race *race = &self->race;
    accept_job(self);
    read_entry(self);
    bool is_cancelled = tracking->entry.entry.cancelled;
    spool_finish(&tracking->entry, &(Entry){.state = OUTCOME_ENDED,
                                            .status = UNKNOWN,
                                            .sent_to = sent_to,
                                            .host = race->winner->host,
                                            .gpus = race_winner(race)->offer.gpus,
                                            .ended = clock_epoch_ms()});
    tracking_file_without_waiting(tracking);
    if (is_cancelled) {
        char *words[] = {"kill", "--yes", HERE_WORD, (char *)race_winner(race)->offer.id, NULL};
        elsewhere_call_quietly(words, race->winner->host);
    }
}

static int attend_job(Sender *self)
{
    Race *race = &self->race;
    const Runner *winner = race_winner(race);
    char sent_to[LEASE_ID_SIZE + HOST_SIZE];
    snprintf(sent_to, sizeof sent_to, "%s@%s", winner->offer.id, race->winner->host);
    record_hand_over(self, sent_to);
    if (race->state == RACE_IN_DOUBT) {
        print_message("%s: %s, just as the job was to start there, so it is started nowhere else; "
                      "'gpuset jobs %s' tells whether it runs",
                      race->winner->host, race->winner->failure, sent_to);
        return EXIT_LAUNCHER_FAILED;
    }
    if (!argument(self->arguments, "quiet"))
        print_message("running on %s, as job %s", race->winner->host, sent_to);
    int wait_status =
        relay_run(&self->servers, race->winner, &self->call, winner->call, self->signals);
    if (self->log_path[0]) {
        leave_terminal(self);
        return EXIT_SUCCESS;
    }
    if (wait_status == UNKNOWN)
        print_message("%s: %s; the job runs on, and prints into gpuset-%s.log; 'gpuset wait %s' "
                      "gives its result",
                      race->winner->host, race->winner->failure, winner->offer.id, sent_to);
    servers_close(&self->servers);
    return wait_status == UNKNOWN ? EXIT_LAUNCHER_FAILED : end_like(wait_status);
}

static int send_job(Sender *self)
{
    const Arguments *arguments = self->arguments;
    Error error;
    int status;
    if (argument(arguments, "detach") && !detach_fork(EXIT_LAUNCHER_FAILED, -1, &status))
        return status;
    signals_block_all();
    self->signals = signals_open(0);
    lease_id_make(self->tracking.id, getpid());
    if (argument(arguments, "detach") &&
        (self->log = detach_open_job_log(arguments, self->tracking.id, self->log_path, &error)) < 0)
        return command_fail(arguments, &error);
    describe_call(self);
    return await_other_jobs(self) && run_race(self) ? attend_job(self) : give_up(self);
}

int run_on_hosts(const Arguments *arguments, Session *session)
{
    Error error;
    if (!check_options(arguments, session, &error))
        return command_fail(arguments, &error);
    if (argument(arguments, "dry-run"))
        return servers_preview(arguments, &session->config);
    Sender *self = allocate(1, sizeof *self);
    *self = (Sender){.arguments = arguments, .signals = -1, .log = -1};
    int status = tracking_open(&self->tracking, arguments, session, &error) &&
                         hosts_choose(arguments, &session->config, &self->servers, &error)
                     ? send_job(self)
                     : command_fail(arguments, &error);
    servers_close(&self->servers);
    tracking_close(&self->tracking);
    words_free(&self->words);
    close_fd(&self->signals);
    close_fd(&self->log);
    free(self);
    return status;
}
