/* What a lease's record keeps of its GPUs, so that its ranks need not ask the driver. */
#pragma once

#include "acquire/grant.h"
#include "model/recorded_gpus.h"

/* The lease's grant. The session's snapshot then has only its GPUs. False if the record lacks a
 * part. */
bool grant_from_record(Grant *grant, Session *session, const Lease *lease);

/* The GPUs at these positions of `whole`, with no descriptor. */
void grant_select(Grant *part, const Grant *whole, const GpuList *positions);

/* The positions in the grant of a mask's entries. False unless each is spelt as in the grant's. */
bool grant_find_mask(const Grant *grant, const char *mask, GpuList *positions);
