/* Choosing the processes that `kill` ends, and sparing those that it must never signal. */
#pragma once

#include "diagnose/process_filter.h"
#include "job/history.h"

typedef struct {
    Process process;
    pid_t listed_as; /* under which the driver counts its memory: for an orphan, the dead one */
    GpuSet gpus;
    int64_t memory;
    char why[64];            /* such as "worker of 6120" */
    int refusal;             /* the errno of a signal that could not be sent, or 0 */
    char job[LEASE_ID_SIZE]; /* the job that is cancelled with it, or empty */
    bool is_worker;          /* of a batch: it is a target only for as long as it runs `job` */
    int line;                /* if not 0 it is a batch, which is only asked to cancel this line */
} Target;

/* It outlives the readings that it was chosen from. Free `at`. */
typedef struct {
    Target *at; /* eldest first, so that a script ends before it can start its next step */
    size_t count;
    GpuSet gpus;     /* where memory should come back */
    size_t withheld; /* processes that matched, but are other users' */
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

/* Any name that it must refuse refuses them all.
 */
bool targets_choose(Session *session, const Selection *selection, Targets *targets, Error *error);

/* Just before they are signalled. Enters the caller's jobs among them as cancelled, and spares a
 * batch's worker that has gone on to another line. */
void targets_commit(Session *session, Targets *targets);
