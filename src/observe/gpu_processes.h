/* Who the processes that the driver lists are, and under which lease each runs. */
#pragma once

#include "host/process.h"
#include "observe/session.h"

typedef enum {
    LOOK_QUICKLY, /* enough to place a job */
    LOOK_CLOSELY, /* enough to name a process to people: reads its maps and environment too */
} Scrutiny;

/* Fills the second half of each GpuProcess. Needed after each read of the driver or the leases. */
void gpu_processes_identify(Session *session, Scrutiny scrutiny);

/* The lease in the variable that it inherited, by which a job that outlived its parents is known.
 */
const Lease *lease_named_by(const Store *store, const Process *process);

/* Whether a process runs under a lease, on a GPU that the lease does not hold. */
bool process_is_outside_lease(const GpuProcess *process);

/* Whether it is a display server, part of MPS, or named under `desktop` in the configuration. */
bool process_is_service(const Session *session, const Process *process);

/* Whether `candidate` holds the memory that the driver lists under the dead `owner`. */
bool process_is_orphan_of(const Snapshot *snapshot, const GpuProcess *owner, const ProcessList *all,
                          const Process *candidate);

/* The user whose orphans hold a dead process's memory, or NO_USER if none can be found. */
uid_t orphans_user_of(const Snapshot *snapshot, const GpuProcess *owner);
