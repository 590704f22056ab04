/* The small process beside each lease. It measures the use of the cards, keeps the lease for what
 * the job leaves behind, and records the end. The job does not depend on it. */
#pragma once

#include "observe/session.h"

/* The first argument of the gpuset program when it is to be a watcher. */
#define WATCHER_OPTION "--watcher"

/* The descriptors that a watcher is started with. */
enum { WATCHER_RECORD = 3, WATCHER_ENTRY };

typedef struct {
    const LeaseFile *file;
    const char *program; /* the gpuset program; NULL for the caller's own */
    bool records_job;    /* it adds the job to the history, since the caller has begun no entry */
    bool tells_owner; /* where the caller's standard error goes, if that is a terminal or a file */
    bool as_child;    /* for a caller that stays the job's parent */
    Driver *driver;   /* closed on the way, and its helper becomes the watcher if it may; or NULL */
} WatchOrder;

/* `entry` is the job's in the history, or -1. Returns the watcher's PID, or 0. */
pid_t watcher_start(const WatchOrder *order, int entry);

/* Whether the lease's watcher runs, or is starting. */
bool watcher_is_there(const Lease *lease);
/* Starts one for a job of the caller's whose own has gone. It goes on from the record alone. */
void watcher_resume(const char *id);
/* The watcher of an ended lease keeps its record open, and so takes up space until it exits. */
void watcher_await_exit(const Lease *ended);
/* Ends the job's lease, and returns when its watcher has gone: that one must not act on a next
 * lease with the same ID. */
void watcher_end_lease(LeaseFile *file, const char *id);

/* What it then does, until the lease ends. `words` follow WATCHER_OPTION. */
void watcher_serve(Session *session, char *const *words, int word_count);
