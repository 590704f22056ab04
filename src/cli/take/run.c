#include "cli/take/detach.h"
#include "cli/take/job.h"
#include "host/launcher.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* Stays in the foreground until the request is granted or queued, so that a refusal is seen. */
static bool acquire_detached(const Arguments *arguments, Acquirer *acquirer, Grant *grant,
                             Error *error)
{
    const char *id = acquirer->record.lease.id, *named = argument(arguments, "log");
    char name[64], path[PATH_MAX];
    snprintf(name, sizeof name, "gpuset-%s.log", id);
    int log = detach_open_log(named ? named : name, path, error);
    if (log < 0)
        return false;
    Observer observer = acquirer->observer;
    acquirer->observer = (Observer){0};
    Progress progress;
    while ((progress = acquire_step(acquirer, grant, error)) == ACQUIRE_WAITING &&
           acquirer->ticket.fd < 0)
        acquire_sleep(acquirer, -1, FOREVER);
    if (progress == ACQUIRE_FAILED) {
        if (!named)
            unlink(name);
        return false;
    }
    printf("%s ", id);
    print_text(path);
    putchar('\n');
    detach_leave(log);
    acquirer->observer.on_wait = observer.on_wait;
    return progress == ACQUIRE_GRANTED || acquire_finish(acquirer, grant, error);
}

static bool acquire_for_job(const Arguments *arguments, Machine *machine, Request *request,
                            Grant *grant, Error *error)
{
    Launcher launcher;
    if (!launcher_read(&launcher, error))
        return false;
    if (launcher.name) /* a rank that waited would hang the others at their first barrier */
        request->wait = 0;
    Observer observer = wait_observer(arguments);
    Acquirer acquirer;
    bool granted =
        acquire_begin(&acquirer, machine, request, &observer, error) &&
        (argument(arguments, "detach") ? acquire_detached(arguments, &acquirer, grant, error)
                                       : acquire_finish(&acquirer, grant, error));
    acquire_end(&acquirer);
    live_line_clear();
    if (!granted && launcher.name && error->kind == ERROR_BUSY)
        error_set(
            error, ERROR_BUSY,
            "under %s 'run' never waits, and 'gpuset rank' is what gives ranks their GPUs; %s",
            launcher.name, error->message);
    return granted;
}

static int launch(const Arguments *arguments, Machine *machine, Grant *grant,
                  const Supervision *supervision)
{
    const char *folder = machine->config.state_dir;
    char where[32];
    snprintf(where, sizeof where, "job %d", (int)getpid());
    announce_grant(arguments, machine->snapshot, grant, where);
    driver_close(&machine->driver);
    Variables variables;
    variables_of_grant(&variables, grant);
    if (!supervision->cleanup && !supervision->time_limit) {
        int status = job_exec(arguments->words, &variables, &grant->held);
        folder_withdraw(folder, &grant->held);
        return status;
    }
    Ending ending;
    Error error;
    bool ran =
        job_supervise(arguments->words, &variables, &grant->held, supervision, &ending, &error);
    /* What the job left running keeps the lease, as it does without a supervisor. */
    if (!ran || supervision->cleanup || ending.timed_out)
        folder_withdraw(folder, &grant->held);
    return ran ? job_conclude(arguments, supervision, &ending) : command_fail(arguments, &error);
}

static int run(const Arguments *arguments, Machine *machine)
{
    Request request;
    Supervision supervision;
    Error error;
    if (!request_from_arguments(arguments, &request, &error) ||
        !supervision_from_arguments(arguments, &supervision, &error) ||
        !arguments_exclude(arguments, "detach", "dry-run", &error) ||
        !arguments_require(arguments, "log", "detach", &error))
        return command_fail(arguments, &error);
    char description[JOB_COMMAND_SIZE];
    int status = job_check(arguments, description);
    if (status || (argument(arguments, "detach") && !detach_fork(EXIT_LAUNCHER_FAILED, &status)))
        return status;
    request.command = description;
    Grant grant;
    if (!acquire_for_job(arguments, machine, &request, &grant, &error))
        return command_fail(arguments, &error);
    if (!request.dry_run)
        return launch(arguments, machine, &grant, &supervision);
    print_dry_run(arguments, machine->snapshot, &grant);
    return EXIT_SUCCESS;
}

static const Option options[] = {
    {"time-limit", 0, "TIME", "end the job after it has run this long, and exit 124"},
    {"cleanup", 0, NULL, "when the command ends, end all that it left behind"},
    {"grace", 0, "TIME", "between TERM and KILL for those two (default 10s)"},
    {"detach", 0, NULL, "print the lease's ID and the log's path, and return"},
    {"log", 0, "FILE", "the log of --detach (default gpuset-ID.log)"},
    {0},
};

const Command command_run = {
    .name = "run",
    .summary = "lease GPUs, then become the command",
    .usage = "[REQUEST] [OPTIONS] [--] COMMAND...",
    .description = "Leases GPUs, waiting its turn if need be, and runs COMMAND on them. The lease\n"
                   "ends when the job does. Exits with the command's status; 75 if the GPUs are\n"
                   "taken and it waits no longer; 125 if gpuset failed; 126 or 127 as the shell.",
    .examples = "gpuset run -- python train.py\n"
                "gpuset run -n 2 --mem 20G --wait 1h -- ./solver\n"
                "gpuset run --share --mem 4G -- python evaluate.py\n"
                "gpuset run -g 1 --detach --time-limit 12h --cleanup -- pmemd.cuda -O",
    .options = options,
    .takes_request = true,
    .words = WORDS_COMMAND,
    .launches = true,
    .run = run,
};
