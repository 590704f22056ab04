/* Running one line of a batch, here or as a task of Slurm's. */
#pragma once

#include "batch/journal.h"
#include "job/job.h"

/* What all lines of a batch have in common. */
typedef struct {
    const char *logs;
    JobSpec job; /* but for its line and its shell */
    Entry entry; /* what their entries in the history have in common */
} LineSetup;

typedef struct {
    const Attempt *attempt;
    const JobShell *shell;
    const JobText *text;
    Grant *grant;
    int log;

    bool watched; /* it has run for long enough to be given a watcher */
} Line;

/* Runs it to its end under this process. All that there is to say goes to its log, and a line that
 * cannot be started ends with 125. */
JobResult line_run(const LineSetup *setup, const Session *session, Line *line);
/* The result of a line that was not started, for this reason. */
JobResult line_refuse(int log, const Error *error);
