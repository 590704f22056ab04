/* GPUs that the caller has already, from a lease or a scheduler. Nothing is taken or waited for. */
#pragma once

#include "acquire/grant.h"
#include "host/launcher.h"

typedef struct {
    Grant grant;  /* those that the request picks: by default, all */
    GpuList view; /* what CUDA calls 0, 1, ... in the caller's environment */
    int leased;   /* how many the enclosing lease has, or 0 */
} Given;

/* For a rank: reads the leases if one may be around it, and puts this node's grant in the place of
 * a mask that mpirun forwarded from another node of a Slurm job. */
bool given_settle(Machine *machine, const Launcher *launcher, Error *error);

/* The live lease around the caller, among those last read; or NULL. */
const Lease *given_lease(const Machine *machine);

/* From the lease's record alone, which replaces the machine's snapshot. False if it takes the
 * driver to tell. */
bool given_recall(Machine *machine, const Request *request, Given *given);

/* By asking the driver. */
bool given_find(Machine *machine, const Request *request, Given *given, Error *error);
