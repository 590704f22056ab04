/* A process that runs one line at a time, cleans up after it, and records its end. It finishes its
 * line even if the batch is killed, so that a crash loses no result. */
#pragma once

#include "batch/line.h"

typedef struct {
    pid_t pid;
    int64_t start;
    int socket;            /* readable when there is a Report, or the worker has gone */
    bool *lease_unclaimed; /* in memory that both share */
} Worker;

typedef struct {
    JobResult result;
    Error error; /* if the end could not be recorded */
} Report;

bool worker_start(Worker *worker, const LineSetup *setup, Session *session, Error *error);

/* Hands it a line, with copies of the log's and the lease's descriptors. */
bool worker_assign(const Worker *worker, const Line *line, int32_t stage, Error *error);

/* False if the worker has gone. */
bool worker_report(const Worker *worker, Report *report);

/* After a report, takes charge of the line's lease, to renew or end it. False if that came too
 * late: a worker ends the lease itself rather than let a stopped batch keep the card. */
bool worker_take_lease(const Worker *worker);

/* Waits for an idle or dead worker to exit. */
void worker_stop(Worker *worker);
