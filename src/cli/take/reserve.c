#include "acquire/adoption.h"
#include "cli/request_report.h"
#include "job/watcher.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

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
        return parse_count("--pid", pid, 1, INT32_MAX, &request->pid, error) &&
               adoption_prepare(session, request, adoption, error);
    request->kind = LEASE_RESERVATION;
    request->pid = UNKNOWN;
    return true;
}

static void print_reservation(const Arguments *arguments, const Request *request,
                              const Grant *grant)
{
    if (!argument(arguments, "json")) {
        printf("%s\n", grant->id);
        return;
    }
    json_t *uuids = json_array();
    char uuid[UUID_SIZE];
    for (const char *rest = grant->uuids; text_next_entry(&rest, uuid, sizeof uuid);)
        json_array_append_new(uuids, json_text(uuid));
    print_json(json_pack(
        "{si,so,so,so,so}", "schema", 1, "id", json_text(grant->id[0] ? grant->id : NULL), "gpus",
        json_cards(grant->labels), "uuids", uuids, "until",
        json_known(request->duration ? clock_to_epoch(clock_now() + request->duration) : UNKNOWN)));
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
        if (argument(arguments, "json"))
            print_reservation(arguments, &request, &grant);
        else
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
    /* A caller that is told of a failure would never release it. */
    signal(SIGPIPE, SIG_IGN);
    print_reservation(arguments, &request, &grant);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        error_set(&error, ERROR_SYSTEM, "cannot write the lease's ID: %s; nothing is held",
                  strerror(errno));
        clearerr(stdout);
        lease_end(&grant.file);
        return command_fail(arguments, &error);
    }
    /* Root's watcher could not write to the files of the user whose process it has leased for. */
    Process holder;
    if (request.pid <= 0 || (process_read(request.pid, &holder) == PROCESS_FOUND &&
                             holder.uid == session->identity.uid))
        watcher_start(&(WatchOrder){.file = &grant.file, .records_job = true}, -1);
    if (!argument(arguments, "quiet"))
        print_message("holding %s; 'gpuset release %s' ends it", buffer, grant.id);
    return EXIT_SUCCESS;
}

static const Option options[] = {
    {"for", 0, "TIME", "how long, such as 2h or 1d"},
    {"pid", 0, "PID", "lease the GPUs that this process is on, until it ends"},
    OPTION_JSON,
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
