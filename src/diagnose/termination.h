/* Ending processes: TERM, a grace period, then KILL. It never blocks. */
#pragma once

#include "diagnose/targets.h"
#include "host/supervise.h"

typedef struct {
    Targets *targets;
    int64_t kill_at, give_up_at;
    bool forced;
    size_t killed; /* how many needed KILL */
    size_t alive;
} Termination;

Termination termination_begin(Targets *targets, int64_t grace);

/* Call it often. False once all have ended, or nothing more can be done. */
bool termination_continues(Termination *termination);

/* Why a target is still there and what to do. False if it has ended. */
bool termination_explain(const Target *target, Text *text);
