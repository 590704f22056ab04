/* What `run` and `batch` share to make a job one that can be followed: its entry in the history,
 * its recorder, --name, --after and --on-end. */
#pragma once

#include "batch/lookup.h"
#include "cli/command.h"
#include "job/recorder.h"

// clang-format off
#define OPTIONS_OF_TRACKING \
    {"name", 0, "NAME", "a name for 'jobs', 'log', 'wait', 'kill' and --after"}, \
    {"after", 0, "JOB", "queue only once JOB has passed; it can be repeated"}, \
    {"on-end", 0, "CMD", "run this shell command afterwards, however it ended"}
// clang-format on

typedef struct {
    const Arguments *arguments;
    History history;
    char id[LEASE_ID_SIZE];
    Entries after;
    bool has_recorder, accepted;
    Recorder recorder;
    int entry; /* its file in the history, or -1 */
} Tracking;

/* Refuses a bad name, and an --after that could never pass. Close it either way. */
bool tracking_open(Tracking *tracking, const Arguments *arguments, Session *session, Error *error);
void tracking_close(Tracking *tracking);

/* Gives the job its ID. With `recorded`, the job goes on in a child, where this returns true; in
 * the parent it returns false once the job has ended, with the status to exit with. */
bool tracking_begin(Tracking *tracking, bool recorded, int *status);

/* Enters the job into the history, with the details that are the command's own. */
void tracking_accept(Tracking *tracking, const Entry *details);

/* Waits for the jobs of --after. If one does not pass, the job is cancelled. */
bool tracking_await_others(Tracking *tracking, Error *error);
