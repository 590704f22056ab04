/* Keeping --resume from going on with another batch than the one that is meant. */
#pragma once

#include "job/history.h"

/* `file` is the job file's real path, and `logs` the folder that it gets by default. */
bool resume_check(const History *history, const char *file, const char *logs, Error *error);
