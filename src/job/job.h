/* What a job is, and the one way in which `run`, `batch` and `rank` start it. */
#pragma once

#include "acquire/grant.h"
#include "host/supervise.h"

typedef struct {
    /* Either a command, which keeps the caller's streams, process group and signals... */
    char *const *words;
    /* ...or a line for a shell, which has a log and a process group of its own. */
    const char *shell, *line;
    const char *shell_option; /* these may be NULL: from the job file's #! line, */
    const char *setup;        /* code that the shell runs first, */
    const char *script_name;  /* and its $0 */

    bool bind, hide, mps, container;
    bool yields, lends, shares;
    int64_t cap; /* on the memory of each process, through `mps`; or 0 */
    Supervision supervision;
} JobSpec;

/* These refuse what cannot work, before anything is waited for. */
/* Its options. It also fits the request to them. */
bool job_check_options(const JobSpec *job, Request *request, Error *error);
/* That this machine has what the options need. */
bool job_check_machine(const JobSpec *job, const Vendor *vendor, Error *error);
/* That they can work on the GPUs of a dry run. */
bool job_check_grant(const JobSpec *job, const Snapshot *snapshot, const Grant *grant,
                     Error *error);
/* The part of that which holds for each GPU alone. */
bool job_check_gpus(const JobSpec *job, const Snapshot *snapshot, GpuSet gpus, Error *error);
/* Its command or line, as far as the options depend on that. */
bool job_check_command(const JobSpec *job, const Vendor *vendor, Error *error);

/* Whether a container's daemon may start its processes, which are then not its descendants. */
bool job_uses_daemon(const JobSpec *job);
/* Whether it is tmux, with a server running that will start the real job outside the lease. */
bool job_goes_to_tmux_server(const JobSpec *job);

/* Where a job is to run, and who hears of it. */
typedef struct {
    const Snapshot *snapshot;
    Grant *grant;
    const Timeout *timeout; /* for the driver */
    const GpuList *bind_to; /* NULL for all of the grant's GPUs */
    Variables more;         /* set after the grant's */
    int log;                /* for a line */
    int64_t time_limit;     /* in place of the job's own, unless it is 0 */
    pid_t watcher;          /* may look into the job, where only its ancestors could; or 0 */

    void (*on_start)(void *context); /* once all is prepared; may be NULL */
    /* A sentence for the job's owner. It may come from the job's process, if exec fails. */
    void (*on_note)(void *context, const char *note, bool is_trouble);
    void *context;
} JobSite;

typedef struct {
    JobEnding ending;
    bool runs_on; /* something of the job may be left, so its lease must not be ended */
} JobResult;

/* Becomes the job, unless its options need a parent; then it returns when the job has ended. False
 * if the job could not be started. It never ends the lease. */
bool job_run(const JobSpec *job, const JobSite *site, JobResult *result, Error *error);
/* Whether job_run leaves its caller unfit for another job, as when it has hidden cards from it. */
bool job_marks_caller(const JobSpec *job);
/* Whether its options alone make job_run stay as its parent. */
bool job_needs_parent(const JobSpec *job);

/* What STEP_ASIDE comes with, so that it cannot hit a later job of the same supervisor. */
int job_yield_token(const char *id);

/* What job_run would start, for --dry-run. `command` gets words only if gpuset adds to them. */
bool job_preview(const JobSpec *job, const JobSite *site, Variables *variables, WordList *command,
                 Error *error);
