/* From what a user calls a JOB to how it stands, for the jobs of the history and the lines of
 * batches. */
#pragma once

#include "job/history_search.h"

/* An ID or a unique start of one, a name, "last", FILE or FILE:LINE. Free the entry either way. */
bool job_find(const History *history, const char *word, Entry *entry, Error *error);

/* Brings an unfinished entry up to date. A line becomes its latest attempt. */
void job_refresh(const History *history, Entry *entry);
typedef enum { AWAIT_ALL, AWAIT_FAILURE } Awaited;
/* Returns once all have finished, or for AWAIT_FAILURE once one has not passed; or at `until`.
 * Gives the first that has finished without passing, or NULL. */
const Entry *jobs_await(const History *history, const Entries *jobs, Awaited awaited,
                        int64_t until);
bool jobs_have_finished(const Entries *jobs);

/* For `kill` and `release`, which also take leases that are no job of the caller's. `id` gets the
 * lease's, or is empty for a line that has not started. The entry stays empty for such a lease. */
bool job_or_lease_find(const History *history, const char *word, char id[LEASE_ID_SIZE],
                       Entry *entry, Error *error);

/* A batch's lines as its file has them now, then those that ran and are no longer there. Each is as
 * its latest attempt left it. */
bool batch_lines(const History *history, const Entry *batch, Entries *lines, Error *error);
