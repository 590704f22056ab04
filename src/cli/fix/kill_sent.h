/* Jobs of `run --hosts` that a server starts while `kill` is at work on them here. */
#pragma once

#include "cli/command.h"
#include "history/search.h"

/* Brings the jobs up to date, and tells whether any has gone to a server. */
bool any_job_was_sent(History *history, const Entries *jobs);

/* Ends those that have gone, on their servers. Returns false if one may run on, and says so. */
bool end_sent_jobs(const Arguments *arguments, History *history, const Entries *jobs);
