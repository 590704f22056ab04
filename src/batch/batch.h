/* The books of a batch: which lines are to run, are running, and have ended how. */
#pragma once

#include "batch/journal.h"

/* An attempt that no worker of ours will report on, such as one from before a crash. */
typedef struct {
    BatchJob *job;
    Attempt attempt;
    bool ended;
    int status;
} Unwatched;

typedef struct Batch {
    JobFile file;
    Journal journal;
    int lock;
    int retries;

    size_t running, passed, failed;
    size_t passed_before; /* of `passed`, those that earlier runs did */
    int64_t began;

    size_t next;
    Unwatched *unwatched;
    size_t unwatched_count;

    /* Called for each attempt that fails, and whenever the counts may have changed. */
    void (*on_failure)(const struct Batch *batch, const BatchJob *job, const Attempt *attempt);
    void (*on_progress)(const struct Batch *batch);
} Batch;

/* Reads the file, then takes the folder. Close it either way. */
bool batch_open(Batch *batch, const char *path, const LineCheck *check, const char *logs,
                bool resume, Error *error);
void batch_close(Batch *batch);

/* The next line to run, or NULL. Retries come after all lines that have not run yet. */
BatchJob *batch_next(Batch *batch);

void batch_started(Batch *batch, BatchJob *job);

/* An interrupted line goes back to those that are to run, without a retry being spent. */
void batch_ended(Batch *batch, BatchJob *job, const Attempt *attempt, int status, bool interrupted);

bool batch_add_unwatched(Batch *batch, BatchJob *job, const Attempt *attempt, Error *error);

/* Books the unwatched attempts that have ended. One that left no record of its end is run again. */
bool batch_check_unwatched(Batch *batch, Error *error);
