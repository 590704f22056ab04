/* Leasing GPUs for a process that is running already. */
#pragma once

#include "acquire/grant.h"

/* Text that the request points into. */
typedef struct {
    char uuids[GPU_LIST_SIZE], command[512];
} Adoption;

/* Fits the request to the process `request->pid`: by default, it is for the GPUs that that is on.
 */
bool adoption_prepare(Session *session, Request *request, Adoption *adoption, Error *error);
