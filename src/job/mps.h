/* A private MPS daemon, through which a job's processes run on its cards at the same time. */
#pragma once

#include "acquire/grant.h"
#include "base/guardian.h"

typedef struct {
    char folder[32]; /* its pipes and logs; short, since sockets' paths must be */
    const char *uuids;
    Guardian guardian;
} Mps;

/* Before anything is waited for. */
bool mps_check(Error *error);

/* Returns once a CUDA client has been served, with the daemon named in this process's environment.
 * Stop it either way; it also stops if this process dies. */
bool mps_start(Mps *mps, const Grant *grant, const Timeout *timeout, Error *error);
void mps_stop(Mps *mps);
