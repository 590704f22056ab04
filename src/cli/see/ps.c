#include "base/units.h"
#include "cli/command.h"
#include "cli/filter_options.h"
#include "cli/hosts.h"
#include "cli/see/process_columns.h"
#include "diagnose/inside.h"
#include "model/gpu_name.h"
#include "plan/gpu_state.h"
#include "plan/names.h"

#include <stdlib.h>

#define COLUMNS_BEFORE_NOTE "pid,user,label,cuda_index,memory_used,age,lease,"

/* What was asked about. */
typedef struct {
    struct {
        pid_t pid;
        bool found;
    } * at;
    int count;
    ProcessList all;
    ProcessFilter filter;
} Wanted;

static bool parse_pids(const Arguments *arguments, Wanted *wanted, Error *error)
{
    wanted->at = allocate((size_t)arguments->word_count, sizeof *wanted->at);
    for (char **word = arguments->words; *word; word++) {
        int64_t pid;
        if (!parse_number(*word, 1, INT32_MAX, &pid))
            return fail(error, ERROR_USAGE, "'%.80s' is not a PID; write numbers, or -g for a GPU",
                        *word);
        wanted->at[wanted->count++].pid = (pid_t)pid;
    }
    return true;
}

/* The PID that people know is often that of a script, or of the parent that died. */
static bool is_wanted(Wanted *wanted, const NamedProcess *entry)
{
    bool matches = wanted->count == 0;
    for (int i = 0; i < wanted->count; i++) {
        pid_t pid = wanted->at[i].pid;
        if ((entry->listed->life == LIFE_DEAD && entry->listed->pid == pid) ||
            (entry->known && (entry->process.pid == pid ||
                              process_list_descends(&wanted->all, &entry->process, pid))))
            matches = wanted->at[i].found = true;
    }
    return matches;
}

static void explain_absence(const Session *session, pid_t pid)
{
    Process process;
    for (size_t i = 0; i < session->store.live_count; i++) {
        const Lease *lease = session->store.live[i];
        if (lease->pid != pid || lease->kept_by != KEPT_BY_PROCESS)
            continue;
        if (lease->state == LEASE_WAITING)
            print_message("process %d is waiting for GPUs; see 'gpuset queue'", (int)pid);
        else
            print_message("process %d has leased GPU %s, but has no context there yet", (int)pid,
                          lease->labels);
        return;
    }
    if (process_read(pid, &process) == PROCESS_GONE)
        print_message("there is no process %d; see 'gpuset ps'", (int)pid);
    else
        print_message(
            "the driver shows neither process %d nor its children on a GPU; see 'gpuset ps'",
            (int)pid);
}

/* So that an empty list is never taken for an idle card. */
static void mention_unseen(Session *session, GpuSet gpus)
{
    PlanInput input = session_input(session);
    GpuState states[MAX_GPUS];
    gpu_states_assess(&input, NULL, states);
    FOR_EACH_GPU (at, gpus) {
        const Gpu *gpu = &input.snapshot->gpus[at];
        if (states[at].unexplained && gpu_shows_use(gpu))
            print_message(
                "GPU %s has memory in use by no process that the driver shows; its owner may be "
                "in another container",
                gpu->label);
        else if (!gpu->lists_processes && !states[at].fault)
            print_message("the driver does not list the processes of GPU %s", gpu->label);
    }
}

static bool show(const Arguments *arguments, Session *session, const NamedProcesses *processes,
                 GpuSet gpus, Wanted *wanted, Error *error)
{
    ProcessRow *rows = allocate(processes->count, sizeof *rows);
    Numberings numberings = {0};
    size_t count = 0;
    bool notable = false;
    for (size_t i = 0; i < processes->count; i++) {
        const NamedProcess *entry = &processes->at[i];
        if (!gpus_have(gpus, entry->listed->gpu) || !is_wanted(wanted, entry) ||
            !filter_passes_process(&wanted->filter, entry))
            continue;
        rows[count++] = (ProcessRow){session->snapshot, entry,
                                     runtime_number_inside(session, &numberings, entry)};
        char note[64];
        Text text = TEXT(note);
        text_add_process_note(&text, entry);
        notable |= text.length > 0;
    }
    Table table;
    bool chosen =
        table_choose(&table, process_columns,
                     notable ? COLUMNS_BEFORE_NOTE "note,command" : COLUMNS_BEFORE_NOTE "command",
                     argument(arguments, "output"), error);
    table.no_header = argument(arguments, "no-header");
    if (chosen && argument(arguments, "json"))
        print_json(json_pack("{si,so}", "schema", 1, "processes",
                             table_json(&table, rows, sizeof *rows, count)));
    else if (chosen && (count || !wanted->count))
        table_print(&table, rows, sizeof *rows, count);
    fflush(stdout);
    free(rows);
    return chosen;
}

static int run_on_hosts(const Arguments *arguments, const Session *session)
{
    Table table;
    Error error;
    if (!table_choose(&table, process_columns, "pid,user,label,memory_used,age,lease,note,command",
                      argument(arguments, "output"), &error))
        return command_fail(arguments, &error);
    table.no_header = argument(arguments, "no-header");
    return hosts_show(arguments, &session->config,
                      &(HostQuery){.lists = {{"processes", &table}},
                                   .passed = "devices user unleased idle",
                                   .passes_columns = true});
}

static int run(const Arguments *arguments, Session *session)
{
    if (argument(arguments, "hosts"))
        return run_on_hosts(arguments, session);
    const char *devices = argument(arguments, "devices");
    Wanted wanted = {0};
    NamedProcesses processes = {0};
    GpuList named = {0};
    Error error;
    bool read =
        hosts_check_options(arguments, &error) && parse_pids(arguments, &wanted, &error) &&
        filter_from_arguments(arguments, &wanted.filter, &error) &&
        gpu_names_check("-g", devices, &error) &&
        session_survey(session, argument(arguments, "output") ? READ_PROCESS_USE : 0, &error) &&
        session_find_gpus(session, "-g", devices, &named, &error) &&
        named_processes_read_with_parked(session, &processes, &error);
    if (read && wanted.count)
        process_list(&wanted.all);
    GpuSet gpus = with_instances(session->snapshot, list_to_set(&named));
    read = read && show(arguments, session, &processes, gpus, &wanted, &error);
    int status = read ? EXIT_SUCCESS : command_fail(arguments, &error);
    if (read && !wanted.count)
        mention_unseen(session, gpus);
    for (int i = 0; read && i < wanted.count; i++)
        if (!wanted.at[i].found) {
            explain_absence(session, wanted.at[i].pid);
            status = EXIT_FAILURE;
        }
    free(processes.at);
    free(wanted.at);
    free(wanted.all.at);
    return status;
}

static const Option options[] = {
    {"devices", 'g', "LIST", "only processes on these GPUs"},
    OPTIONS_OF_FILTER,
    {"output", 'o', "COLUMNS", "these columns; +COLUMNS adds to the usual ones"},
    {"no-header", 0, NULL, "leave out the headings"},
    OPTIONS_OF_HOSTS,
    OPTION_JSON,
    {0},
};

const Command command_ps = {
    .name = "ps",
    .summary = "list the processes on the GPUs, and find orphans",
    .usage = "[OPTIONS] [PID...]",
    .description =
        "Lists each process with the GPU that it is really on, and what CUDA calls that\n"
        "GPU inside it. An orphan holds memory for a dead process, and nvidia-smi does\n"
        "not show it. A PID stands for its children too; exits 1 if none is on a GPU.",
    .examples = "gpuset ps\n"
                "gpuset ps 6120\n"
                "gpuset ps -g 1 -o pid,user --no-header",
    .options = options,
    .only_looks = true,
    .columns = process_columns,
    .words = WORDS_ANYWHERE,
    .run = run,
};
