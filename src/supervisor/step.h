/* A job's states, and the one function that steps between them. It is pure: the time comes with
 * each event, and supervisor.c carries the actions out. docs/architecture.md has the table. */
#pragma once

#include "base/clock.h"
#include "job/result.h"

typedef enum {
    JOB_WAITING,     /* for the jobs of --after, or for GPUs */
    JOB_RUNNING,     /* its command runs, or is parked */
    JOB_LEFTOVERS,   /* its command has ended, and other processes of it may remain */
    JOB_TERMINATING, /* its processes have had SIGTERM, and have their grace */
    JOB_KILLING,     /* they have had SIGKILL */
    JOB_SETTLING, /* nothing is left, but the signal that ended it may yet reach the supervisor */
    JOB_ENDED,
} JobState;

typedef enum {
    EVENT_GRANTED,           /* with `time_limit` */
    EVENT_REFUSED,           /* with `facts`: it will not start */
    EVENT_COMMAND_ENDED,     /* with `wait_status`, `host_lacked_memory` and `follows_move` */
    EVENT_BACKGROUND_ENDED,  /* with `wait_status`: an orphan of the job */
    EVENT_BACKGROUND_FAILED, /* with `wait_status`: work that its shell or its container tells of */
    EVENT_COUNTED,           /* with `processes`, `agents` and `is_active` */
    EVENT_EXIT_HANGS,        /* all its processes are stuck in their exit, as on a hung disk */
    EVENT_SIGNALLED,         /* with `signal`, `is_from_init` and `has_reached_job` */
    EVENT_KILLED,            /* with `grace`: by `gpuset kill` */
    EVENT_KILLED_IDLE,       /* the same, and none of its processes was on a GPU or computing */
    EVENT_PREEMPTED,         /* it yields, and cannot be parked */
    EVENT_MOVED,             /* with `is_parked` and `limit_at` */
    EVENT_LEASE_ENDED,       /* by `release`, or at its deadline */
    EVENT_TIMER,
} EventKind;

typedef struct {
    EventKind kind;
    int64_t now;
    int64_t time_limit, limit_at, grace;
    const JobFacts *facts;
    int wait_status;
    bool host_lacked_memory;
    bool follows_move; /* the job was just being parked or brought back */
    int processes, agents;
    bool is_active; /* one of those processes has used a GPU or a processor since the last count */
    int signal;
    bool is_from_init;
    bool has_reached_job; /* as a signal from the terminal has */
    bool is_parked;
} JobEvent;

/* They are carried out in this order. */
typedef enum {
    ACTION_START = 1 << 0,
    ACTION_FORWARD_SIGNAL = 1 << 1,
    ACTION_TERMINATE = 1 << 2,
    ACTION_KILL = 1 << 3,
    ACTION_SHOW_LEFTOVERS =
        1 << 4, /* in the record and the history; the caller need wait no more */
    ACTION_REPORT_LEFTOVERS = 1 << 5,
    ACTION_REPORT_LIMIT = 1 << 6, /* of a lease that ends while its job runs on */
    ACTION_END_LEASE = 1 << 7,
    ACTION_QUEUE_AGAIN = 1 << 8,
    ACTION_COUNT = 1 << 9, /* which is answered with EVENT_COUNTED */
} JobAction;

typedef enum {
    CLEANUP_NEVER,
    CLEANUP_AFTER_COMMAND,
    CLEANUP_AFTER_BACKGROUND, /* only agents are left by then */
} Cleanup;

/* How one job is to be treated. */
typedef struct {
    Cleanup cleanup;
    int64_t grace;
    bool may_signal;              /* else only the lease ends at the time limit */
    bool ends_at_signal;          /* INT, TERM and HUP end all of it, and are not just passed on */
    bool heeds_hangup;            /* not under nohup */
    bool yields;                  /* and a second run would be the same as the first */
    int64_t input_offset;         /* at which its standard input began */
    bool has_failed_while_parked; /* in an earlier run */
    bool queues_again;            /* after preemption; else that is for its batch to do */
    bool ends_with_lease;     /* there is no result to wait for, as with a shell or a reservation */
    bool expects_late_signal; /* its scheduler signals the processes of a job one by one */
} JobPolicy;

typedef struct {
    JobPolicy policy;
    JobState state;
    JobFacts facts;
    bool holds_lease, is_parked;
    bool command_runs;
    bool has_shown_leftovers, has_reported_leftovers;
    int64_t entered_at; /* its state */
    int64_t started_at, active_at, signalled_at;
    int64_t limit_at, count_at; /* these and `leave_at` are FOREVER for never */
    int64_t leave_at;           /* when the state is over, if nothing else happens */
} Job;

typedef struct {
    Job job;
    unsigned actions; /* of JobAction */
} JobStep;

Job job_waiting(const JobPolicy *policy);
JobStep job_step(const Job *job, const JobEvent *event);
/* When the job next needs EVENT_TIMER, or FOREVER. */
int64_t job_next_timer(const Job *job);

const char *job_state_name(JobState state);
const char *job_event_name(EventKind kind);

/* Whether a job in this state has been started, and may have processes. */
bool job_has_processes(JobState state);
