/* Choosing the processes that `kill` ends, and sparing those that it must never signal. */
#pragma once

#include "diagnose/process_filter.h"
#include "history/history.h"

typedef enum {
    PART_NONE,
    PART_PROCESS, /* only this process of the job is ended */
    PART_ORPHAN,  /* the same, for one that only keeps a dead process's memory */
    PART_MEMBER,  /* the whole job is ended */
    PART_GPUSET,  /* the same, and this is its supervisor or the `run` that waits for that */
} JobPart;

typedef struct {
    Process process;
    pid_t listed_as; /* under which the driver counts its memory: for an orphan, the dead one */
    GpuSet gpus;
    int64_t memory;
    char why[64];            /* such as "worker of 6120" */
    int refusal;             /* the errno of a signal that could not be sent, or 0 */
    char job[LEASE_ID_SIZE]; /* of which it is a part, or empty */
    uid_t job_uid;
    JobPart part;
    bool has_entry;    /* its job has one in the spool */
    bool is_delegated; /* its job's supervisor sends it SIGTERM, so that it gets only one */
    Process
        supervisor; /* which is then to be woken; its PID is 0 for the other targets of the job */
    bool is_logged; /* that supervisor will write the reason into the job's log */
    int line;       /* if not 0 it is a batch, which is only asked to cancel this line */
} Target;

/* It outlives the readings that it was chosen from. */
typedef struct {
    Target *at; /* eldest first, so that a script ends before it can start its next step */
    size_t count;
    GpuSet gpus;      /* where memory should come back */
    size_t withheld;  /* processes that matched, but are other users' */
    Entries unleased; /* the jobs with no lease that were selected, and not named */
    int64_t chosen_at;
} Targets;

typedef struct {
    char *const *names; /* PIDs and lease IDs; if there are none, the rest selects */
    size_t name_count;
    const Entry
        *jobs; /* named too: batches, and jobs with no lease. A line has its batch's `pid` */
    size_t job_count;
    GpuSet gpus;
    bool orphans_only;
    ProcessFilter filter;
    bool with_waiters;
    bool all_users;
} Selection;

/* If one name must be refused, nothing is chosen. Free the targets either way. */
bool targets_choose(Session *session, const Selection *selection, Targets *targets, Error *error);
void targets_free(Targets *targets);
/* Adds, at the end, the processes that jobs have started since they were chosen. A job whose own
 * supervisor ends it needs none added. */
void targets_add_newcomers(const Session *session, Targets *targets);
