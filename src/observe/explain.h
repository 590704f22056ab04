/* Says in words who is on a card. */
#pragma once

#include "plan/gpu_state.h"

/* "alice's (job 6120)", "held by bob's orphans", "free". `reader` is who "yours" means. */
void explain_gpu(Text *text, const PlanInput *input, const GpuState *state, int gpu, uid_t reader);

/* "drained: new driver", "booked for bob until 16:00", "booked for group ml from 14:00". */
void text_add_calendar_entry(Text *text, const Lease *entry, int64_t now);
/* "bob", or "group ml". */
void text_add_booker(Text *text, const Lease *booking);

/* "alice's", or `own` if the user is the reader. */
void text_add_whose(Text *text, uid_t uid, uid_t reader, const char *own);

/* "idle 6h" or "uses 1 of 4", after `separator`; or nothing. Returns whether it added any. */
bool text_add_idleness(Text *text, const Lease *lease, const char *separator);

/* "yields", "lends", "parked by its owner" and the like, after `separator`; or nothing. */
void text_add_parking(Text *text, const PlanInput *input, const Lease *lease,
                      const char *separator);
/* The lease on whose card this one runs while that is parked, or NULL. */
const Lease *lender_to(const PlanInput *input, const Lease *borrower);

/* Whether it is the first of these that is a line of its batch, and knows the batch's progress. */
bool lease_opens_batch(const Lease *const *leases, size_t at);
/* "alice's batch sweep.txt: 4 of 12 done, 1 failed", from the lease of one of its lines. */
void text_add_batch(Text *text, const Lease *line);
