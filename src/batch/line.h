/* Running one line of a batch, here or as a task of Slurm's. */
#pragma once

#include "batch/journal.h"
#include "job/job.h"

/* What all lines of a batch have in common. */
typedef struct {
    const char *logs;
    JobSpec job; /* but for its `line` */
} LineSetup;

/* Runs it to its end under this process. All that there is to say goes to its log, and a line that
 * cannot be started ends with 125. */
JobResult line_run(const LineSetup *setup, const Session *session, const Attempt *attempt,
                   const char *command, Grant *grant, int log);
/* The result of a line that was not started, for this reason. */
JobResult line_refuse(int log, const Error *error);
