#include "base/dates.h"
#include "batch/lookup.h"
#include "cli/command.h"
#include "cli/elsewhere.h"
#include "cli/filter_options.h"
#include "cli/fix/kill_columns.h"
#include "cli/fix/kill_names.h"
#include "cli/fix/kill_sent.h"
#include "diagnose/termination.h"
#include "host/telling.h"
#include "job/job.h"
#include "model/gpu_name.h"
#include "plan/names.h"

#include <signal.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define POLL (10 * MILLISECOND)
#define MEMORY_ALLOWANCE (2 * SECOND)
#define RECORDING_ALLOWANCE (5 * SECOND)       /* so that `jobs` then has them as cancelled */
#define UNLISTED_ALLOWANCE (500 * MILLISECOND) /* where no list tells when the driver is done */

static bool check_usage(const Arguments *arguments, uid_t caller, Error *error)
{
    bool selects = argument(arguments, "mine") || argument(arguments, "orphans") ||
                   argument(arguments, "devices") || argument(arguments, "user") ||
                   argument(arguments, "unleased") || argument(arguments, "idle");
    if (selects == (arguments->word_count > 0))
        return fail(error, ERROR_USAGE,
                    "%s PIDs and jobs, or select with --mine, --orphans or -g (see --help)",
                    selects ? "that says it twice; either name" : "there is nothing to end; name");
    if (argument(arguments, "all-users") && caller != 0)
        return fail(error, ERROR_USAGE, "--all-users is for root; leave it out, or use sudo");
    if (argument(arguments, "reason") && strlen(argument(arguments, "reason")) > MESSAGE_SIZE / 2)
        return fail(error, ERROR_USAGE, "--reason is over %d bytes; shorten it", MESSAGE_SIZE / 2);
    return arguments_exclude(arguments, "mine", "all-users", error) &&
           arguments_exclude(arguments, "mine", "user", error) &&
           gpu_names_check("-g", argument(arguments, "devices"), error);
}

/* A job that is named can be ended although the driver fails: that may be why it must go. */
static bool choose(const Arguments *arguments, Session *session, const Named *words,
                   Targets *targets, Error *error)
{
    const char *devices = argument(arguments, "devices");
    ProcessFilter filter;
    if (!filter_from_arguments(arguments, &filter, error))
        return false;
    if (filter.user != NO_USER && filter.user != session->identity.uid &&
        session->identity.uid != 0)
        return fail(error, ERROR_IMPOSSIBLE,
                    "only root can end another user's processes; ask them, or use sudo");
    if (!session_read_driver(session, EVERY_GPU, 0, error)) {
        if (!arguments->word_count)
            return false;
        print_message("%s; going by the leases alone", error->message);
    }
    GpuList named;
    if (!session_read_leases(session, SCAN_ALL, error) ||
        !session_find_gpus(session, "-g", devices, &named, error))
        return false;
    store_read_use(&session->store);
    Selection selection = {.names = words->names.at,
                           .name_count = words->names.count,
                           .jobs = words->unleased.at,
                           .job_count = words->unleased.count,
                           .gpus = with_instances(session->snapshot, list_to_set(&named)),
                           .orphans_only = argument(arguments, "orphans"),
                           .with_waiters = !devices,
                           .filter = filter,
                           .all_users = argument(arguments, "all-users") || filter.user != NO_USER};
    return targets_choose(session, &selection, targets, error);
}

static size_t count_lines(const Targets *targets)
{
    size_t lines = 0;
    for (size_t i = 0; i < targets->count; i++)
        lines += targets->at[i].line != 0;
    return lines;
}

static bool confirm(const Arguments *arguments, const Targets *targets, Error *error)
{
    if (argument(arguments, "yes"))
        return true;
    if (!isatty(STDIN_FILENO) || argument(arguments, "json"))
        return arguments->word_count ||
               fail(error, ERROR_USAGE, "%s; add --yes to end these",
                    isatty(STDIN_FILENO) ? "--json shows nothing to ask about"
                                         : "there is no terminal to ask on");
    size_t lines = count_lines(targets), count = targets->count - lines;
    if (count)
        fprintf(stderr, "End %zu process%s? [y/N] ", count, count == 1 ? "" : "es");
    else
        fprintf(stderr, "Cancel %zu line%s? [y/N] ", lines, plural((int64_t)lines));
    char answer[64] = "";
    if (!fgets(answer, sizeof answer, stdin))
        fputc('\n', stderr);
    answer[strcspn(answer, " \r\n")] = '\0';
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0 ||
           fail(error, ERROR_IMPOSSIBLE, "nothing was ended");
}

static void report_ending(const Termination *termination, json_t *document)
{
    size_t lines = count_lines(termination->targets),
           ended = (size_t)larger(
               (int64_t)(termination->targets->count - lines) - (int64_t)termination->alive, 0);
    if (document) {
        json_object_update_new(document, json_pack("{sI,sI,sI}", "ended", (json_int_t)ended,
                                                   "killed", (json_int_t)termination->killed,
                                                   "survivors", (json_int_t)termination->alive));
        return;
    }
    if (lines)
        printf("Cancelled %zu line%s.\n", lines, plural((int64_t)lines));
    if (lines == termination->targets->count)
        return;
    printf("Ended %zu process%s", ended, ended == 1 ? "" : "es");
    if (termination->killed)
        printf("; %zu ignored SIGTERM and got SIGKILL", termination->killed);
    printf(".\n");
    fflush(stdout);
}

/* `document` is NULL without --json. */
static bool end_all(const Session *session, Targets *targets, int64_t grace, json_t *document)
{
    Termination termination = termination_begin(session, targets, grace);
    while (termination_continues(&termination))
        clock_sleep(POLL);
    report_ending(&termination, document);
    for (size_t i = 0; i < targets->count; i++) {
        char buffer[256];
        Text reason = TEXT(buffer);
        if (termination_explain(&termination, &targets->at[i], &reason))
            print_message("%s", buffer);
    }
    return termination.alive == 0;
}

/* A process on this GPU that the targets' memory is still listed under, or 0. */
static pid_t still_listed(const Snapshot *snapshot, const Targets *targets, int gpu)
{
    for (int i = 0; i < snapshot->process_count; i++)
        for (size_t j = 0; snapshot->processes[i].gpu == gpu && j < targets->count; j++)
            if (snapshot->processes[i].pid == targets->at[j].listed_as)
                return snapshot->processes[i].pid;
    return 0;
}

static bool await_memory(Session *session, const Targets *targets, Error *error)
{
    for (int64_t began = clock_now();; clock_sleep(2 * POLL)) {
        int64_t waited = clock_now() - began;
        if (!session_read_driver(session, targets->gpus, 0, error))
            return false;
        bool settled = true;
        FOR_EACH_GPU (gpu, targets->gpus)
            settled &=
                !still_listed(session->snapshot, targets, gpu) &&
                (session->snapshot->gpus[gpu].lists_processes || waited > UNLISTED_ALLOWANCE);
        if (settled || waited > MEMORY_ALLOWANCE)
            return true;
    }
}

static bool report_memory(const Snapshot *snapshot, const Targets *targets, const int64_t *before,
                          json_t *document)
{
    bool returned = true;
    FOR_EACH_GPU (at, targets->gpus) {
        const Gpu *gpu = &snapshot->gpus[at];
        char buffer[128];
        Text line = TEXT(buffer);
        if (before[at] == UNKNOWN || gpu->memory_used == UNKNOWN) {
            text_add(&line, "the driver does not tell how much memory came back");
        } else {
            text_add_size(&line, larger(before[at] - gpu->memory_used, 0));
            text_add(&line, " came back, and ");
            text_add_size(&line, gpu->memory_used);
            text_add(&line, " is in use now");
        }
        if (document)
            json_array_append_new(
                json_object_get(document, "gpus"),
                json_pack("{si,ss,so,so}", "index", gpu->index, "label", gpu->label, "memory_used",
                          json_known(gpu->memory_used), "memory_freed",
                          json_known(before[at] == UNKNOWN || gpu->memory_used == UNKNOWN
                                         ? UNKNOWN
                                         : larger(before[at] - gpu->memory_used, 0))));
        else
            printf("GPU %s: %s.\n", gpu->label, buffer);
        fflush(stdout);
        pid_t holder = still_listed(snapshot, targets, at);
        if (holder)
            print_message("GPU %s still holds memory for process %d; see 'gpuset ps %d'",
                          gpu->label, (int)holder, (int)holder);
        returned &= !holder;
    }
    return returned;
}

static bool job_is_told(const Targets *targets, const Output *told, size_t at)
{
    for (size_t i = 0; targets->at[at].job[0] && i < at; i++)
        if (told[i].inode && same(targets->at[i].job, targets->at[at].job))
            return true;
    return targets->at[at].is_logged;
}

/* Before the signal, while their output can still be reached. Each job is told once. */
static void tell_owners(const Targets *targets, uid_t caller, const char *reason)
{
    char buffer[MESSAGE_SIZE];
    Text line = TEXT(buffer);
    text_add_moment(&line, DATE_AND_TIME ": ", clock_epoch_ms());
    text_add_user(&line, caller);
    text_add(&line, " is ending this job: %s", reason);
    Output *told = allocate(targets->count, sizeof *told);
    survive_signal(SIGPIPE);
    for (size_t i = 0; i < targets->count; i++)
        if (!targets->at[i].line && !job_is_told(targets, told, i))
            told[i] = process_tell(&targets->at[i].process, buffer, told, i);
    for (size_t i = 0; i < targets->count; i++) {
        const Process *process = &targets->at[i].process;
        bool is_told = false;
        for (size_t j = 0; j < targets->count; j++)
            is_told |= targets->at[j].process.uid == process->uid &&
                       (told[j].inode || targets->at[j].is_logged || j > i);
        if (!is_told && process->uid != caller)
            print_message("the owner of process %d has no log or terminal there, so tell them the "
                          "reason yourself",
                          (int)process->pid);
    }
    free(told);
}

static int carry_out(const Arguments *arguments, Session *session, Targets *targets, int64_t grace,
                     json_t *document)
{
    Error error;
    if (!confirm(arguments, targets, &error))
        return command_fail(arguments, &error);
    /* Anew, since the question may have stood for long. */
    bool measured = !targets->gpus || session_read_driver(session, targets->gpus, 0, &error);
    int64_t before[MAX_GPUS];
    FOR_EACH_GPU (gpu, targets->gpus)
        before[gpu] = session->snapshot->gpus[gpu].memory_used;
    termination_announce(session, targets, grace, argument(arguments, "reason"));
    if (argument(arguments, "reason"))
        tell_owners(targets, session->identity.uid, argument(arguments, "reason"));
    bool ended = end_all(session, targets, grace, document);
    if (!measured || (targets->gpus && !await_memory(session, targets, &error))) {
        print_message("cannot check that the memory came back: %s", error.message);
        return EXIT_FAILURE;
    }
    return report_memory(session->snapshot, targets, before, document) && ended ? EXIT_SUCCESS
                                                                                : EXIT_FAILURE;
}

static int show_and_end(const Arguments *arguments, Session *session, const Named *named,
                        Targets *targets, int64_t grace)
{
    bool dry_run = argument(arguments, "dry-run");
    json_t *document = argument(arguments, "json")
                           ? json_pack("{si,so,s[],si,si,si}", "schema", 1, "processes",
                                       targets_json(session->snapshot, targets), "gpus", "ended", 0,
                                       "killed", 0, "survivors", 0)
                           : NULL;
    if (targets->withheld && !argument(arguments, "mine"))
        print_message("leaving %zu process%s of other users; %s", targets->withheld,
                      targets->withheld == 1 ? "" : "es",
                      session->identity.uid ? "ask them, or the administrator"
                                            : "name them, or add --all-users");
    if (!targets->count)
        print_message("there is nothing to end");
    else if (!document)
        print_targets(session->snapshot, targets);
    int status = targets->count && !dry_run
                     ? carry_out(arguments, session, targets, grace, document)
                     : EXIT_SUCCESS;
    History history = history_of(session);
    if (targets->count && !dry_run && status == EXIT_SUCCESS) {
        const Entries *jobs = arguments->word_count ? &named->jobs : &targets->unleased;
        jobs_await(&history, jobs, clock_now() + RECORDING_ALLOWANCE);
        if (!end_sent_jobs(arguments, &history, jobs))
            status = EXIT_FAILURE;
    }
    if (document)
        print_json(document);
    return status;
}

static int run(const Arguments *arguments, Session *session)
{
    const char *given = argument(arguments, "grace");
    int64_t grace = DEFAULT_GRACE;
    Named named = {0};
    Targets targets = {0};
    Error error;
    bool chosen = check_usage(arguments, session->identity.uid, &error) &&
                  (!given || parse_time("--grace", given, &grace, &error)) &&
                  named_find(session, arguments->words, &named, &error) &&
                  choose(arguments, session, &named, &targets, &error);
    History history = history_of(session);
    int status;
    /* Nothing has been shown or ended yet, so the command can begin anew where the jobs are now. */
    if (!argument(arguments, HERE_OPTION) && any_job_was_sent(&history, &named.jobs))
        status = elsewhere_run(arguments, session);
    else if (chosen)
        status = show_and_end(arguments, session, &named, &targets, grace);
    else
        status = command_fail(arguments, &error);
    targets_free(&targets);
    named_free(&named);
    return status;
}

static const Option options[] = {
    {"mine", 0, NULL, "all your GPU processes, jobs and waiters"},
    {"orphans", 0, NULL, "only those that hold a dead process's memory"},
    {"devices", 'g', "LIST", "only what is on these GPUs"},
    OPTIONS_OF_FILTER,
    {"all-users", 0, NULL, "for root: select among everybody's processes"},
    {"reason", 0, "TEXT", "tell the owner this, in the job's log or terminal"},
    {"grace", 0, "TIME", "the time between SIGTERM and SIGKILL (10s)"},
    {"dry-run", 0, NULL, "show what would be ended"},
    {"yes", 'y', NULL, "do not ask"},
    OPTION_JSON,
    {0},
};

const Command command_kill = {
    .name = "kill",
    .summary = "end jobs or orphans, and check that the memory came back",
    .usage = "[OPTIONS] [PID|LEASE|JOB...]",
    .description =
        "Shows what it will end and asks; then sends SIGTERM, and SIGKILL after a grace\n"
        "period. A job's forked workers go with it. Selections take only your own\n"
        "processes, and never a monitor, a display server or an MPS server.",
    .examples = "gpuset kill 6120\n"
                "gpuset kill sweep.txt:7\n"
                "gpuset kill --orphans\n"
                "gpuset kill -g 2 --yes\n"
                "sudo gpuset kill --user bob --idle 2d --reason 'idle since Friday'",
    .options = options,
    .words = WORDS_ANYWHERE,
    .elsewhere = ELSEWHERE_BUT_PIDS,
    .common = "mine,orphans,devices,idle,user,reason,grace,yes",
    .run = run,
};
