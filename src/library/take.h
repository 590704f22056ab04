/* One request through the commands' loop, ending in a handle. */
#pragma once

#include "library/handle.h"
#include "library/process_view.h"

typedef struct {
    gpuset_wait_callback callback;
    void *data;
    bool given_up;
} Waiting;

/* Tells the caller why it waits. Fails if the caller gives up. */
bool waiting_goes_on(Waiting *waiting, const char *reason, Error *error);

/* Returns the lease, or NULL. */
gpuset_gpus *library_take(ProcessView *view, const Request *request, Waiting *waiting,
                          Error *error);

/* Ends a handle's lease, if it has one and this is not a forked child, and frees it. */
void library_give_back(gpuset_gpus *gpus);
