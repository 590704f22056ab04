/* Telling the user how a request fares. */
#pragma once

#include "acquire/acquire.h"
#include "cli/command.h"

/* Shows the wait on stderr: one live line on a terminal, and each new reason in a log. */
Observer wait_observer(const Arguments *arguments);

/* "GPU 0 (RTX 2080 Ti)", or "GPUs 1,2 (H100)". */
void text_add_grant(Text *text, const Snapshot *snapshot, const Grant *grant);

/* "GPU 0 (RTX 2080 Ti) is device 0 in job 6120", unless -q was given. */
void announce_grant(const Arguments *arguments, const Snapshot *snapshot, const Grant *grant,
                    const char *where);

/* Those that are set, on stdout. */
void print_variables(const Variables *variables);
/* What --dry-run prints: the choice on stderr, and the variables on stdout. */
void print_dry_run(const Arguments *arguments, const Snapshot *snapshot, const Grant *grant);
