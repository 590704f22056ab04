/* The leases that this process holds through the library, and the variables that they have set.
 * This is all of the library's shared state. A forked child starts with none of it. */
#pragma once

#include "acquire/grant.h"
#include "host/launcher.h"
#include "library/handle.h"

typedef enum {
    ENVIRONMENT_NOW,
    ENVIRONMENT_INHERITED, /* without our own variables, or a second request would nest in the first
                            */
} EnvironmentChoice;

/* session_open and launcher_read, safe from another thread's setting of the mask. */
bool holdings_open_session(Session *session, EnvironmentChoice choice, Error *error);
bool holdings_read_launcher(Launcher *launcher, Error *error);

/* Adds a lease that leaves the environment alone. */
void holdings_add(gpuset_gpus *lease);

/* Adds a lease, appends its GPUs to the mask, and gives it their numbers there. No GPU leaves the
 * mask before all have been released, so that a number once given out stays right. */
bool holdings_add_to_mask(gpuset_gpus *lease, Session *session, const GpuList *gpus, IdStyle style,
                          Error *error);

/* The last one in the mask restores the variables. */
void holdings_remove(gpuset_gpus *lease);

/* The GPUs that the calling thread has leased and does not share. */
GpuSet holdings_of_thread(const Snapshot *snapshot);
