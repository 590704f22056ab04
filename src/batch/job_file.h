/* The lines of a job file. Their text is kept on disk, so that a huge file costs little memory and
 * an edit during the run changes nothing. */
#pragma once

#include "job/job.h"

#include <stdio.h>

enum { MOST_JOB_LINES = 1000000, LONGEST_COMMAND = 100000, JOB_KEY_SIZE = 32 };

typedef enum { JOB_PENDING, JOB_RUNNING, JOB_PASSED, JOB_FAILED } JobState;

typedef struct {
    /* Together they know a line again in an edited file, wherever it has moved. */
    uint64_t hash;
    uint32_t occurrence; /* among identical lines */

    int32_t line;
    int64_t offset;
    uint32_t length;

    JobState state;
    int32_t attempts; /* in this run */
    int32_t status;
    int32_t log_number;
    int32_t failed_on; /* a GPU of its last failure, or UNKNOWN */
} BatchJob;

typedef struct {
    BatchJob *jobs; /* in the file's order */
    BatchJob **by_key;
    size_t count;
    FILE *spool;
} JobFile;

/* The job that each line must be fit to be. */
typedef struct {
    const JobSpec *job;
    const Vendor *vendor;
} LineCheck;

/* `path` may be "-". Reads and checks all of it. Close it either way. */
bool job_file_read(JobFile *file, const char *path, const LineCheck *check, Error *error);
void job_file_close(JobFile *file);

/* Needs room for LONGEST_COMMAND + 1 bytes. */
bool job_file_command(const JobFile *file, const BatchJob *job, char *command, Error *error);

void job_key(const BatchJob *job, char key[JOB_KEY_SIZE]);
BatchJob *job_file_find(const JobFile *file, const char *key);
