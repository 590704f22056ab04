/* Staying as a job's parent, for the options that need one. */
#pragma once

#include "base/error.h"
#include "base/units.h"
#include "host/process.h"

#include <signal.h>

#define DEFAULT_GRACE (10 * SECOND)

/* By which a line's shell tells its supervisor that a command in the background has failed. */
#define BACKGROUND_FAILED SIGUSR2
/* By which a watcher has a yielding job ended, so that it can be run again. */
#define STEP_ASIDE (SIGRTMIN + 2)

enum { MOST_BYSTANDERS = 64 };

typedef struct {
    int64_t time_limit;     /* 0 for none */
    int64_t grace;          /* between TERM and KILL */
    bool cleanup;           /* end what the job leaves behind */
    bool stops_on_term;     /* TERM, INT and HUP end the job, and are not just passed on */
    bool awaits_background; /* the job has not ended while work that it started still runs */

    /* Called once each, if not NULL. */
    void (*on_lasting)(void *context); /* when the job has run for a second */
    void (*on_background)(void *context, const Process *one,
                          int count); /* when only that is left */
    void *context;

    int yield_token; /* the value that STEP_ASIDE must come with; 0 for a job that does not yield */
    /* Called at the time limit, and for a job that yields every few seconds. Returns the limit that
     * holds, given the time that the job was parked; or 0. May be NULL. */
    int64_t (*review)(const void *lease);
    bool (*is_parked)(const void *lease); /* for a job that yields */
    const void *lease;
} Supervision;

typedef struct {
    sigset_t handled, inherited_mask;
    struct sigaction inherited_child_action;
    pid_t bystanders[MOST_BYSTANDERS]; /* children from before the job, which are not its doing */
    size_t bystander_count;
} Supervisor;

typedef struct {
    int wait_status;
    bool timed_out, interrupted;
    bool stepped_aside;     /* it was ended to be run again; then it is `interrupted` too */
    bool failed_parked;     /* it counts as having stepped aside, since parking may be the cause */
    bool cut_short;         /* it ended with status 0, but soon after it was told to stop */
    pid_t ended_by;         /* the last process to send the supervisor a TERM, or 0 */
    bool background_failed; /* then `wait_status` is not 0, whatever the command's was */
    bool late_term;         /* a TERM came while the leftovers were being ended */
    int leftovers;          /* other processes that had to be ended */
    int survivors;          /* those that not even KILL ended */
} JobEnding;

/* Before the job is started: takes over this process's signals, and adopts the job's orphans. */
void supervisor_begin(Supervisor *supervisor);

/* In the job, between fork and exec: gives it the signal handling that the caller had. */
void supervisor_leave(const Supervisor *supervisor);

/* Returns when the job has ended, and with it all else that was to be ended. */
JobEnding supervisor_wait(const Supervisor *supervisor, pid_t job, const Supervision *supervision);

/* A wait status as a shell's $?. */
int exit_status_of(int wait_status);
/* Whether it is a failure that nobody asked for. A KILL is, if host_oom_kills() is past this. */
bool is_fault(int wait_status, int64_t oom_kills);
/* The same as exit_status_of, for a whole job. Never 0 unless it ran to its end. */
int ending_status(const JobEnding *ending);

/* Dies of the signal, so that the parent learns of it as it would from the job itself. */
_Noreturn void die_of(int signal);
