/* What the commands that start a job share. */
#pragma once

#include "base/variables.h"
#include "cli/request_report.h"
#include "host/supervise.h"

enum { JOB_COMMAND_SIZE = 512 };

#define OPTION_BIND                                                                                \
    {                                                                                              \
        "bind", 0, NULL, "keep CPUs and memory near the GPUs"                                      \
    }

/* --time-limit, --grace and --cleanup. */
bool supervision_from_arguments(const Arguments *arguments, Supervision *supervision, Error *error);

/* Checks that the command can run, and describes it for the lease in JOB_COMMAND_SIZE bytes.
 * Returns 0, or says why not and returns the status to exit with. */
int job_check(const Arguments *arguments, char *description);

/* Does what --bind asks, if it was given, or says why not. Returns whether the job is bound. */
bool job_bind(const Arguments *arguments, const Snapshot *snapshot, const GpuList *gpus);

/* For --dry-run. The command is quoted for a shell. */
void job_print_variables(const Variables *variables);
void job_print_command(const char *const *words);

/* Becomes the job. Returns only on failure, which it has said, with 125, 126 or 127. */
int job_exec(char *const *words, const Variables *variables, LeaseFile *file);

typedef struct {
    char *const *words;
    const Variables *variables;
    LeaseFile *file;
    bool dies_with_parent;
} Job;

/* Runs the job as a child. False, with an error, if it could not be started. */
bool job_supervise(const Job *job, const Supervision *supervision, JobEnding *ending, Error *error);

/* Says what had to be ended, and returns the job's status, or dies of the job's signal. */
int job_conclude(const Arguments *arguments, const Supervision *supervision,
                 const JobEnding *ending);
