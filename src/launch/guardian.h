/* A process that tidies up after a job even if gpuset is killed, and holds the lease until then. */
#pragma once

#include "model/error.h"

#include <sys/types.h>

typedef struct {
    pid_t pid;
    int socket; /* -1 for none */
} Guardian;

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

/* For a new process that is to outlive the caller: leaves its session, and closes all of its
 * descriptors but `input`, which becomes standard input, and `keep`. */
void guardian_withdraw(const char *name, int input, int keep);
