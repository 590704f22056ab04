/* The process that stays above a job whose result is wanted. It is there from before the wait, so
 * it also sees a job end that never started, and it is not the process that holds the lease. */
#pragma once

#include "base/child.h"
#include "job/history.h"

typedef struct {
    Child child; /* its PID is 0 in the job's own process */
    Supervisor supervisor;
} Recorder;

/* Returns in both processes. */
bool recorder_fork(Recorder *recorder, Error *error);
/* In the job's process, once nothing can refuse the job any more. `log` may be NULL. */
void recorder_accept(Recorder *recorder, const char *id, const char *log);

typedef struct {
    JobEnding ending;
    Entry entry;  /* with no ID if the job was refused. The caller frees it */
    bool runs_on; /* in what its command has left behind */
    int file;     /* in the history, or -1 */
} Outcome;

/* In the recorder. Returns when the job has ended, with its entry as it will be recorded. */
Outcome recorder_wait(Recorder *recorder, const History *history, bool awaits_background);
void recorder_record(const History *history, Outcome *outcome);

/* Runs a command of --on-end through /bin/sh. Returns its status. */
int on_end_run(const char *command, const Entry *entry);
