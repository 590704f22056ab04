/* `batch` from its options to its summary. */
#pragma once

#include "batch/dispatch.h"
#include "cli/take/tracking.h"

/* Returns the exit status, or dies of the signal that stopped the batch. */
int batch_run(Tracking *tracking, Dispatch *plan, int retries);
