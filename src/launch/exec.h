/* Becoming the job. */
#pragma once

#include "lease/folder.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* 0 if the command looks runnable; else 126 or 127. So that nobody queues an hour for a typo. */
int exec_check(const char *command, Error *error);

/* Moves the lease's descriptor to where scripts' redirections leave it alone, and lets it survive
 * exec, so that the job and its children hold the lock. */
void exec_bequeath(Held *held);

/* Returns only on failure, with 126 or 127. */
int exec_command(char *const *words, Error *error);
