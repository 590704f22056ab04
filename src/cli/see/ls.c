#include "cli/command.h"
#include "cli/hosts.h"
#include "cli/see/gpu_columns.h"
#include "cli/see/summary.h"
#include "model/gpu_name.h"
#include "plan/names.h"
#include "plan/plan.h"

#include <stdlib.h>

/* What the runtime would number in the caller's environment. The list is still worth having without
 * it. */
static GpuList read_runtime_view(Session *session)
{
    MaskReading reading = {0};
    Error error;
    if (session->snapshot->gpu_count > 0 && !session_read_mask(session, true, &reading, &error)) {
        print_message("%s", error.message);
    } else if (reading.fault != MASK_WHOLE && reading.fault != MASK_EMPTY) {
        if (reading.fault == MASK_BAD_ORDER)
            print_message("%s; mend or unset it", reading.why);
        else
            print_message("in %s, %s; mend or unset it",
                          reading.faulty_variable ? reading.faulty_variable
                                                  : session->vendor->terms.mask_variable,
                          reading.why);
    }
    return reading.gpus;
}

static void print_document(const Snapshot *snapshot, json_t *gpus, size_t waiting)
{
    char buffer[256];
    Text host = TEXT(buffer);
    text_add_host(&host);
    json_t *document = json_document();
    json_object_set_new(document, "host", json_text(buffer));
    json_object_set_new(document, "driver_version",
                        json_text(snapshot->driver_version[0] ? snapshot->driver_version : NULL));
    json_object_set_new(document, "gpus", gpus);
    json_object_set_new(document, "waiting", json_integer((json_int_t)waiting));
    print_json(document);
}

static bool print_gpus(const PlanInput *input, const GpuList *named, const GpuList *runtime_view,
                       const Table *table, bool json, Error *error)
{
    Plan plan;
    if (!plan_make(input, &plan)) {
        plan_free(&plan);
        return fail_no_memory(error);
    }
    GpuState states[MAX_GPUS];
    gpu_states_assess(input, NULL, states);
    GpuRow rows[MAX_GPUS];
    GpuList listed = cards_as_instances(input->snapshot, named);
    size_t count = (size_t)listed.count;
    for (size_t i = 0; i < count; i++) {
        int gpu = listed.at[i];
        rows[i] =
            (GpuRow){input, &states[gpu], gpu, list_find(runtime_view, gpu), plan.kept_for[gpu]};
    }
    if (json)
        print_document(input->snapshot, table_json(table, rows, sizeof rows[0], count), plan.count);
    else
        table_print(table, rows, sizeof rows[0], count);
    /* On stderr, so that the table has one line for each GPU, as scripts expect. */
    if (!json && !table->chosen && !table->no_header && plan.count && fflush(stdout) == 0)
        print_message("%zu request%s waiting; see 'gpuset queue'", plan.count,
                      plan.count == 1 ? " is" : "s are");
    plan_free(&plan);
    return true;
}

static int run(const Arguments *arguments, Session *session)
{
    const char *devices = argument(arguments, "devices");
    bool json = argument(arguments, "json");
    Table table;
    GpuList named;
    Error error;
    if (argument(arguments, "summary"))
        return arguments_alone(arguments, "summary", "", &error) && summary_print(session, &error)
                   ? EXIT_SUCCESS
                   : command_fail(arguments, &error);
    if (!table_choose(&table, gpu_columns, GPU_DEFAULT_COLUMNS, argument(arguments, "output"),
                      &error) ||
        !gpu_names_check("-g", devices, &error) || !hosts_check_options(arguments, &error))
        return command_fail(arguments, &error);
    table.no_header = argument(arguments, "no-header");
    table.runtime = session->vendor->terms.runtime;
    if (argument(arguments, "hosts"))
        return hosts_show(arguments, &session->config,
                          &(HostQuery){.lists = {{"gpus", &table}},
                                       .passed = "devices",
                                       .passes_columns = true,
                                       .lists_gpus = true});
    if (!session_survey(session, gpu_columns_need(&table, json), &error) ||
        !session_find_gpus(session, "-g", devices, &named, &error))
        return command_fail(arguments, &error);

    GpuList runtime_view =
        table_shows(&table, "cuda_index") ? read_runtime_view(session) : (GpuList){0};
    PlanInput input = session_input(session);
    if (!print_gpus(&input, &named, &runtime_view, &table, json, &error))
        return command_fail(arguments, &error);
    if (named.count == 0)
        print_message("the %s driver shows no GPU here; in a container or a job, ask for one",
                      session->vendor->terms.vendor);
    return EXIT_SUCCESS;
}

static const Option options[] = {
    {"devices", 'g', "LIST", "only these GPUs"},
    {"output", 'o', "COLUMNS", "these columns; +COLUMNS adds to the usual ones"},
    {"no-header", 0, NULL, "leave out the headings"},
    {"summary", 0, NULL, "one line for a login message, within 2 s"},
    OPTIONS_OF_HOSTS,
    OPTION_JSON,
    {0},
};

const Command command_ls = {
    .name = "ls",
    .summary = "list the GPUs and who is on them (the default)",
    .usage = "[OPTIONS]",
    .description =
        "Lists the GPUs with both numberings: GPU is nvidia-smi's or amd-smi's number, and\n"
        "CUDA or HIP is what a program started from this shell would call it. '-' means\nunknown.",
    .examples = "gpuset\n"
                "gpuset ls -o +temperature,power\n"
                "gpuset ls --hosts node1,node2,node3\n"
                "gpuset ls -g cuda:0 -o index,uuid --no-header",
    .options = options,
    .only_looks = true,
    .columns = gpu_columns,
    .warns_of_config = true,
    .run = run,
};
