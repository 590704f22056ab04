/* Becoming the job. */
#pragma once

#include "base/error.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* 0 if the command looks runnable; else 126 or 127. So that nobody queues an hour for a typo. */
int exec_check(const char *command, Error *error);

/* Moves a descriptor to where scripts' redirections leave it alone, and lets it survive exec, so
 * that the job and its children hold its lock. */
void keep_across_exec(int *fd);

/* Returns only on failure, with 126 or 127. */
int exec_command(char *const *words, Error *error);
