/* A process that tidies up after a job even if gpuset is killed, and holds the lease until then. */
#pragma once

#include "base/child.h"
#include "base/error.h"

#include <sys/types.h>

typedef Child Guardian;

/* Both run in the guardian, on its copy of the context. */
typedef struct {
    const char *name;
    bool (*begin)(void *context, Error *error); /* may be NULL */
    void (*end)(void *context);                 /* once the caller has finished or died */
    void *context;
} Duty;

/* Returns when `begin` has. Finish it either way. */
bool guardian_start(Guardian *guardian, const Duty *duty, int lease, Error *error);

/* Waits until it has gone; without doing `end`, if `excused`. */
void guardian_finish(Guardian *guardian, bool excused);
