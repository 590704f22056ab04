/* The processes of a job that is being parked, and freezing them. */
#pragma once

#include "host/process.h"
#include "model/lease.h"

/* Without gpuset's own processes, and agents. The caller frees it. */
ProcessList members_find(const Lease *lease);

/* Stops them, and what they start meanwhile. Returns them. */
ProcessList members_freeze(const Lease *lease);
void members_thaw(const Lease *lease);

/* A line in the job's standard error. It is dropped rather than waited for. */
void members_tell(const Lease *lease, const char *raw);
