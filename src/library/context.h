/* A lease with a context on its card. Somebody without gpuset can take an exclusive card between
 * the two, and only trying the context tells. */
#pragma once

#include "library/take.h"

/* CUDA must have started. Returns the lease, or NULL. */
gpuset_gpus *take_with_context(ProcessView *view, const Request *request, Waiting *waiting,
                               Error *error);
