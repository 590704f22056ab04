/* Telling how a batch goes: a bar on a terminal, occasional lines in a log, and a summary. */
#pragma once

#include "acquire/acquire.h"
#include "batch/batch.h"

/* Sets the batch's callbacks, and says what it is resuming. Returns the observer for its waits. */
Observer batch_report_begin(Batch *batch, bool quiet);

/* Returns whether every line passed. */
bool batch_report_summary(const Batch *batch);
