/* Finding what a lease's job has left behind, although that is nobody's child any more. */
#pragma once

#include "host/process.h"
#include "model/lease.h"

typedef struct {
    ProcessList processes; /* the caller frees it */
    /* None is known to be the job's. These could not be read, and may have nothing to do with it.
     */
    bool is_doubtful;
    bool has_descriptor; /* one of them has the lease's descriptor */
    bool has_agent;      /* an agent, which is not among them, started during the lease */
} Leftovers;

/* `holder` is the process that the lease was first bound to, and `record` a descriptor of its
 * record. */
Leftovers leftovers_find(const Lease *lease, const Process *holder, int record);

/* The eldest job that a shell has started under its lease and that still runs, apart from the
 * command that the caller is a part of. */
bool shell_job_find(const Lease *lease, Process *job);
