/* Who the processes that the driver lists are, and under which lease each runs. */
#pragma once

#include "host/process.h"
#include "observe/roles.h"

/* Fills `identified`, one for each of the snapshot's processes. Closely, it also reads their maps
 * and environments: that is needed to name a process to people, but not to place a job. */
void gpu_processes_identify(const Session *session, bool closely, GpuProcess *identified);

/* The lease in the variable that it inherited, by which a job that outlived its parents is known.
 */
const Lease *lease_named_by(const Store *store, const Process *process);

/* Whether `candidate` holds the memory that the driver lists under the dead `owner`. */
bool process_is_orphan_of(const PlanInput *input, const GpuProcess *owner, const ProcessList *all,
                          const Process *candidate);

/* The user whose orphans hold a dead process's memory, or NO_USER if none can be found. */
uid_t orphans_user_of(const PlanInput *input, const GpuProcess *owner);
