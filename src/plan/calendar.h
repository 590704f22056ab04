/* What drains and bookings mean for a request. */
#pragma once

#include "plan/input.h"

/* Each may return NULL. */
const Lease *drain_of(const PlanInput *input, int gpu);
const Lease *booking_at(const PlanInput *input, int gpu, int64_t moment);
/* The first that has not begun, if it is within book_ahead. */
const Lease *booking_soon(const PlanInput *input, int gpu);

/* Whether the booking is for this user. */
bool booking_admits(const PlanInput *input, const Lease *booking, uid_t uid);
bool bookings_overlap(const Lease *a, const Lease *b);
/* Whether the job is on a GPU that is now booked for others. */
bool lease_overstays(const PlanInput *input, const Lease *lease);

/* The drain or the booking that would keep the request off the GPU at that moment, or NULL. */
const Lease *calendar_obstacle(const PlanInput *input, int gpu, const Lease *request,
                               int64_t moment);
/* The first moment from then on at which none would; or FOREVER. */
int64_t calendar_opens_at(const PlanInput *input, int gpu, const Lease *request, int64_t moment);
/* Those of its GPUs that are booked for it now. */
GpuSet gpus_booked_for(const PlanInput *input, const Lease *request);
GpuSet gpus_drained(const PlanInput *input);
/* Those of the user's own bookings that are in force. */
GpuSet gpus_booked_by(const PlanInput *input, uid_t uid);
