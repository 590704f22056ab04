#include "cli/request_report.h"

#include <stdlib.h>

/* The GPUs that a process or its descendants are on. */
static GpuSet gpus_of_family(const PlanInput *input, pid_t pid)
{
    ProcessList all;
    GpuSet gpus = 0;
    process_list(&all);
    for (int i = 0; i < input->process_count; i++) {
        const GpuProcess *listed = &input->processes[i];
        if (listed->life == LIFE_RUNNING &&
            (listed->pid == pid ||
             process_list_descends(&all, process_list_find(&all, listed->pid), pid)))
            gpus |= gpu_bit(listed->gpu);
    }
    free(all.at);
    return gpus;
}

typedef struct {
    char uuids[GPU_LIST_SIZE], command[512];
} Adoption;

static bool prepare_adoption(const char *text, Session *session, Request *request,
                             Adoption *adoption, Error *error)
{
    Process process;
    GpuList named;
    if (!parse_count("--pid", text, 1, INT32_MAX, &request->pid, error))
        return false;
    if (process_read(request->pid, &process) != PROCESS_FOUND)
        return fail(error, ERROR_IMPOSSIBLE, "there is no process %s; see 'gpuset ps'", text);
    if (!session_survey(session, 0, error) ||
        !session_find_gpus(session, "-g", request->devices, &named, error))
        return false;
    Text command = TEXT(adoption->command), uuids = TEXT(adoption->uuids);
    process_add_command(&command, &process);
    request->command = adoption->command;
    PlanInput input = session_input(session);
    GpuSet used = gpus_of_family(&input, request->pid);
    if (!request->devices && !request->count) {
        if (!used)
            return fail(error, ERROR_IMPOSSIBLE,
                        "process %s is on no GPU yet; name the GPUs to hold for it with -g", text);
        named = list_from_set(used);
        text_add_uuids(&uuids, session->snapshot, &named);
        request->devices = adoption->uuids;
    }
    /* Where it is already, neither the caller's mask nor the queue has a say. */
    request->adopts = request->devices && !(list_to_set(&named) & ~used);
    if (request->adopts) {
        request->ignore_mask = !session->environment.scheduler;
        request->wait = 0;
    }
    return true;
}

static bool prepare(const Arguments *arguments, Session *session, Request *request,
                    Adoption *adoption, Error *error)
{
    const char *span = argument(arguments, "for"), *pid = argument(arguments, "pid");
    if (!request_parse(&arguments->request, request, error) ||
        (span && !parse_time("--for", span, &request->duration, error)))
        return false;
    if (span ? request->duration == 0 : !pid)
        return fail(error, ERROR_USAGE,
                    "say how long, as in --for 2h, or for which process, with --pid PID");
    if (pid)
        return prepare_adoption(pid, session, request, adoption, error);
    char buffer[32];
    Text limit = TEXT(buffer);
    text_add_time(&limit, session->config.max_reserve);
    request->kind = LEASE_RESERVATION;
    request->pid = UNKNOWN;
    return request->duration <= session->config.max_reserve ||
           fail(error, ERROR_IMPOSSIBLE, "--for: max_reserve is %s on this machine; ask for less",
                buffer);
}

static int run(const Arguments *arguments, Session *session)
{
    Request request;
    Adoption adoption;
    Grant grant;
    Error error;
    Observer observer = wait_observer(arguments);
    if (!prepare(arguments, session, &request, &adoption, &error) ||
        !acquire_gpus(session, &request, &observer, &grant, &error))
        return command_fail(arguments, &error);
    live_line_clear();
    if (request.dry_run) {
        print_dry_run(arguments, session->snapshot, &grant);
        return EXIT_SUCCESS;
    }
    char buffer[MESSAGE_SIZE];
    Text text = TEXT(buffer);
    text_add_grant(&text, session->snapshot, &grant);
    if (request.pid > 0)
        text_add(&text, " for process %d%s", (int)request.pid, request.duration ? "," : "");
    if (request.duration) {
        text_add(&text, " for ");
        text_add_time(&text, request.duration);
    }
    if (!argument(arguments, "quiet"))
        print_message("holding %s; 'gpuset release %s' ends it", buffer, grant.id);
    printf("%s\n", grant.id);
    return EXIT_SUCCESS;
}

static const Option options[] = {
    {"for", 0, "TIME", "how long, such as 2h or 1d"},
    {"pid", 0, "PID", "lease the GPUs that this process is on, until it ends"},
    {0},
};

const Command command_reserve = {
    .name = "reserve",
    .summary = "hold GPUs without a job, or for one that is running",
    .usage = "[REQUEST] --for TIME | --pid PID",
    .description = "Keeps others off some GPUs, and prints the lease's ID. Your own requests draw\n"
                   "on your reservations. One ends at its deadline, at release, or at a reboot.",
    .examples = "gpuset reserve -n 2 --for 3h --note 'demo at 4'\n"
                "gpuset reserve --pid 6120",
    .options = options,
    .takes_request = true,
    .launches = true,
    .run = run,
};
