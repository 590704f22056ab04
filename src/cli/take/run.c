#include "acquire/inherited.h"
#include "cli/take/detach.h"
#include "cli/take/job_options.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Stays in the foreground until the request is granted or queued, so that a refusal is seen. */
static bool acquire_detached(const Arguments *arguments, Acquirer *acquirer, Grant *grant,
                             Error *error)
{
    const char *id = acquire_standing(acquirer).id, *named = argument(arguments, "log");
    char name[64], path[PATH_MAX];
    snprintf(name, sizeof name, "gpuset-%s.log", id);
    int log = detach_open_log(named ? named : name, path, error);
    if (log < 0)
        return false;
    acquire_set_observer(acquirer, &(Observer){0});
    Progress progress;
    while ((progress = acquire_step(acquirer, grant, error)) == ACQUIRE_WAITING &&
           !acquire_standing(acquirer).ticket[0])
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
    Observer observer = wait_observer(arguments);
    acquire_set_observer(acquirer, &observer);
    return progress == ACQUIRE_GRANTED || acquire_finish(acquirer, grant, error);
}

static bool acquire_for_job(const Arguments *arguments, Session *session, Request *request,
                            Grant *grant, Error *error)
{
    Launcher launcher;
    if (!launcher_read(&launcher, error) ||
        (launcher.name && !inherited_prepare(session, &launcher, error)))
        return false;
    bool is_rank = acquire_limit_rank_wait(request, &launcher, false);
    Observer observer = wait_observer(arguments);
    Acquirer *acquirer = acquire_begin(session, request, &observer, error);
    bool granted = acquirer && (argument(arguments, "detach")
                                    ? acquire_detached(arguments, acquirer, grant, error)
                                    : acquire_finish(acquirer, grant, error));
    acquire_end(acquirer);
    live_line_clear();
    if (!granted && is_rank && error->kind == ERROR_BUSY)
        error_set(
            error, ERROR_BUSY,
            "under %s 'run' never waits, and 'gpuset rank' is what gives ranks their GPUs; %s",
            launcher.name, error->message);
    return granted;
}

typedef struct {
    const Arguments *arguments;
    const JobSite *site;
} Announcement;

static void announce(void *context)
{
    const Announcement *what = context;
    char where[32] = "the job";
    if (!argument(what->arguments, "dry-run"))
        snprintf(where, sizeof where, "job %d", (int)getpid());
    announce_grant(what->arguments, what->site->snapshot, what->site->grant, where);
}

/* Returns the job's status, or dies of the job's signal, if it does not become the job. */
static int start(const Arguments *arguments, Session *session, const JobSpec *job, Grant *grant)
{
    JobSite site = job_site_here(arguments, session, grant);
    site.on_start = announce;
    site.context = &(Announcement){arguments, &site};
    Error error;
    if (argument(arguments, "dry-run"))
        return job_print_preview(job, &site, &error) ? EXIT_SUCCESS
                                                     : command_fail(arguments, &error);
    driver_close(&session->driver);
    JobResult result;
    bool ran = job_run(job, &site, &result, &error);
    if (!result.runs_on)
        lease_end(&grant->file);
    if (!ran)
        return command_fail(arguments, &error);
    if (result.ending.timed_out)
        return EXIT_TIME_LIMIT;
    if (WIFSIGNALED(result.ending.wait_status))
        die_of(WTERMSIG(result.ending.wait_status));
    return WEXITSTATUS(result.ending.wait_status);
}

static int run(const Arguments *arguments, Session *session)
{
    Request request;
    JobSpec job;
    char description[JOB_COMMAND_SIZE];
    Error error;
    if (!request_parse(&arguments->request, &request, &error) ||
        !job_from_arguments(arguments, &job, &request, &error) ||
        !arguments_exclude(arguments, "detach", "dry-run", &error) ||
        !arguments_require(arguments, "log", "detach", &error) ||
        !job_take_command(arguments, session, &job, &request, description, &error))
        return command_fail(arguments, &error);
    int status;
    if (argument(arguments, "detach") && !detach_fork(EXIT_LAUNCHER_FAILED, &status))
        return status;
    Grant grant;
    if (!acquire_for_job(arguments, session, &request, &grant, &error))
        return command_fail(arguments, &error);
    return start(arguments, session, &job, &grant);
}

static const Option options[] = {
    {"time-limit", 0, "TIME", "end the job after it has run this long, and exit 124"},
    {"cleanup", 0, NULL, "when the command ends, end all that it left behind"},
    {"grace", 0, "TIME", "between TERM and KILL for those two (default 10s)"},
    {"detach", 0, NULL, "print the lease's ID and the log's path, and return"},
    {"log", 0, "FILE", "the log of --detach (default gpuset-ID.log)"},
    OPTIONS_OF_ISOLATION,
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
                "gpuset run -g 1 --detach --time-limit 12h --cleanup -- pmemd.cuda -O\n"
                "gpuset run --container -- docker run --rm IMAGE python train.py",
    .options = options,
    .takes_request = true,
    .words = WORDS_COMMAND,
    .launches = true,
    .run = run,
};
