/* GPUs that the caller has already, from a lease or a scheduler. Nothing is taken or waited for. */
#pragma once

#include "acquire/grant.h"
#include "host/launcher.h"

typedef struct {
    Grant grant;  /* those that the request picks: by default, all */
    GpuList view; /* what the runtime calls 0, 1, ... in the caller's environment */
    int leased;   /* how many the enclosing lease has, or 0 */
} Inherited;

/* For a rank: reads the leases if one may be around it, and puts this node's grant in the place of
 * a mask that mpirun forwarded from another node of a Slurm job. */
bool inherited_prepare(Session *session, const Launcher *launcher, Error *error);

/* The live lease around the caller, among those last read; or NULL. */
const Lease *inherited_lease(Session *session);

/* From the lease's record alone, which replaces the session's snapshot. False if it takes the
 * driver to tell. */
bool inherited_from_record(Session *session, const Request *request, Inherited *inherited);

/* By asking the driver. */
bool inherited_from_driver(Session *session, const Request *request, Inherited *inherited,
                           Error *error);
