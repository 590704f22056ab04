#include "cli/command.h"
#include "diagnose/termination.h"
#include "model/gpu_name.h"
#include "plan/names.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define POLL (10 * MILLISECOND)
#define MEMORY_ALLOWANCE (2 * SECOND)
#define UNLISTED_ALLOWANCE (500 * MILLISECOND) /* where no list tells when the driver is done */

typedef struct {
    const Snapshot *snapshot;
    const Target *target;
} TargetRow;

static const Target *target_of(const void *row)
{
    return ((const TargetRow *)row)->target;
}

static void fill_pid(const void *row, Cell *cell)
{
    cell_number(cell, target_of(row)->process.pid, "");
}

static void fill_user(const void *row, Cell *cell)
{
    cell_user(cell, target_of(row)->process.uid);
}

static void fill_gpus(const void *row, Cell *cell)
{
    GpuList gpus = list_from_set(target_of(row)->gpus);
    text_add_labels(&cell->text, ((const TargetRow *)row)->snapshot, &gpus);
}

static void fill_memory(const void *row, Cell *cell)
{
    cell_bytes(cell, target_of(row)->memory);
}

static void fill_note(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", target_of(row)->why);
}

static void fill_command(const void *row, Cell *cell)
{
    process_add_command(&cell->text, &target_of(row)->process);
}

static void print_targets(const Snapshot *snapshot, const Targets *targets)
{
    static const Column columns[] = {
        {"pid", "PID", COLUMN_RIGHT, fill_pid, NULL},
        {"user", "USER", 0, fill_user, NULL},
        {"gpu", "GPU", COLUMN_RIGHT, fill_gpus, NULL},
        {"memory", "MEMORY", COLUMN_RIGHT, fill_memory, NULL},
        {"note", "NOTE", 0, fill_note, NULL},
        {"command", "COMMAND", COLUMN_SHRINKS, fill_command, NULL},
        {0},
    };
    TargetRow *rows = allocate(targets->count, sizeof *rows);
    for (size_t i = 0; i < targets->count; i++)
        rows[i] = (TargetRow){snapshot, &targets->at[i]};
    Table table;
    Error unused;
    table_choose(&table, columns, "pid,user,gpu,memory,note,command", NULL, &unused);
    table_print(&table, rows, sizeof *rows, targets->count);
    fflush(stdout);
    free(rows);
}

static bool check_usage(const Arguments *arguments, uid_t caller, Error *error)
{
    bool selects = argument(arguments, "mine") || argument(arguments, "orphans") ||
                   argument(arguments, "devices");
    if (selects == (arguments->word_count > 0))
        return fail(error, ERROR_USAGE,
                    "%s PIDs and lease IDs, or select with --mine, --orphans or -g",
                    selects ? "that says it twice; either name" : "there is nothing to end; name");
    for (char **word = arguments->words; *word; word++) {
        int64_t pid;
        if (!parse_number(*word, 1, INT32_MAX, &pid) &&
            !(strchr(*word, '-') && lease_id_is_valid(*word)))
            return fail(
                error, ERROR_USAGE,
                "'%.80s' is neither a PID nor a lease ID; see 'gpuset ps', or use -g for a GPU",
                *word);
    }
    if (argument(arguments, "all-users") && caller != 0)
        return fail(error, ERROR_USAGE, "--all-users is for root; leave it out, or use sudo");
    return arguments_exclude(arguments, "mine", "all-users", error) &&
           gpu_names_check("-g", argument(arguments, "devices"), error);
}

/* A job that is named can be ended although the driver fails: that may be why it must go. */
static bool choose(const Arguments *arguments, Session *session, Targets *targets, Error *error)
{
    const char *devices = argument(arguments, "devices");
    if (!session_read_driver(session, EVERY_GPU, 0, error)) {
        if (!arguments->word_count)
            return false;
        print_message("%s; going by the leases alone", error->message);
    }
    GpuList named;
    if (!session_read_leases(session, SCAN_ALL, error) ||
        !session_find_gpus(session, "-g", devices, &named, error))
        return false;
    Selection selection = {.names = arguments->words,
                           .name_count = (size_t)arguments->word_count,
                           .gpus = with_instances(session->snapshot, list_to_set(&named)),
                           .orphans_only = argument(arguments, "orphans"),
                           .with_waiters = !devices,
                           .all_users = argument(arguments, "all-users")};
    return targets_choose(session, &selection, targets, error);
}

static bool confirm(const Arguments *arguments, size_t count, Error *error)
{
    if (argument(arguments, "yes"))
        return true;
    if (!isatty(STDIN_FILENO))
        return arguments->word_count ||
               fail(error, ERROR_USAGE, "there is no terminal to ask on; add --yes to end these");
    fprintf(stderr, "End %zu process%s? [y/N] ", count, count == 1 ? "" : "es");
    char answer[64] = "";
    if (!fgets(answer, sizeof answer, stdin))
        fputc('\n', stderr);
    answer[strcspn(answer, " \r\n")] = '\0';
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0 ||
           fail(error, ERROR_IMPOSSIBLE, "nothing was ended");
}

static bool end_all(Targets *targets, int64_t grace)
{
    Termination termination = termination_begin(targets, grace);
    while (termination_continues(&termination))
        clock_sleep(POLL);
    size_t ended = targets->count - termination.alive;
    printf("Ended %zu process%s", ended, ended == 1 ? "" : "es");
    if (termination.killed)
        printf("; %zu ignored SIGTERM and got SIGKILL", termination.killed);
    printf(".\n");
    fflush(stdout);
    for (size_t i = 0; i < targets->count; i++) {
        char buffer[256];
        Text reason = TEXT(buffer);
        if (termination_explain(&targets->at[i], &reason))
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

static bool report_memory(const Snapshot *snapshot, const Targets *targets, const int64_t *before)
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

static int carry_out(const Arguments *arguments, Session *session, Targets *targets, int64_t grace)
{
    Error error;
    if (!confirm(arguments, targets->count, &error))
        return command_fail(arguments, &error);
    /* Anew, since the question may have stood for long. */
    bool measured = !targets->gpus || session_read_driver(session, targets->gpus, 0, &error);
    int64_t before[MAX_GPUS];
    FOR_EACH_GPU (gpu, targets->gpus)
        before[gpu] = session->snapshot->gpus[gpu].memory_used;
    bool ended = end_all(targets, grace);
    if (!measured || (targets->gpus && !await_memory(session, targets, &error))) {
        print_message("cannot check that the memory came back: %s", error.message);
        return EXIT_FAILURE;
    }
    return report_memory(session->snapshot, targets, before) && ended ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(const Arguments *arguments, Session *session)
{
    const char *given = argument(arguments, "grace");
    int64_t grace = DEFAULT_GRACE;
    Targets targets = {0};
    Error error;
    int status = EXIT_SUCCESS;
    if (!check_usage(arguments, session->identity.uid, &error) ||
        (given && !parse_time("--grace", given, &grace, &error)) ||
        !choose(arguments, session, &targets, &error)) {
        free(targets.at);
        return command_fail(arguments, &error);
    }
    if (targets.withheld && !argument(arguments, "mine"))
        print_message("leaving %zu process%s of other users; %s", targets.withheld,
                      targets.withheld == 1 ? "" : "es",
                      session->identity.uid ? "ask them, or the administrator"
                                            : "name them, or add --all-users");
    if (targets.count)
        print_targets(session->snapshot, &targets);
    else
        print_message("there is nothing to end");
    if (targets.count && !argument(arguments, "dry-run"))
        status = carry_out(arguments, session, &targets, grace);
    free(targets.at);
    return status;
}

static const Option options[] = {
    {"mine", 0, NULL, "all your GPU processes, jobs and waiters"},
    {"orphans", 0, NULL, "only those that hold a dead process's memory"},
    {"devices", 'g', "LIST", "only what is on these GPUs"},
    {"all-users", 0, NULL, "for root: select among everybody's processes"},
    {"grace", 0, "TIME", "the time between SIGTERM and SIGKILL (10s)"},
    {"dry-run", 0, NULL, "show what would be ended"},
    {"yes", 'y', NULL, "do not ask"},
    {0},
};

const Command command_kill = {
    .name = "kill",
    .summary = "end jobs or orphans, and check that the memory came back",
    .usage = "[OPTIONS] [PID|LEASE...]",
    .description =
        "Shows what it will end and asks; then sends SIGTERM, and SIGKILL after a grace\n"
        "period. A job's forked workers go with it. Selections take only your own\n"
        "processes, and never a monitor, a display server or an MPS server.",
    .examples = "gpuset kill 6120\n"
                "gpuset kill --orphans\n"
                "gpuset kill -g 2 --yes",
    .options = options,
    .words = WORDS_ANYWHERE,
    .run = run,
};
