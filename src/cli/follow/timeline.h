/* `usage --timeline`: who had which card when. */
#pragma once

#include "lease/usage.h"
#include "plan/input.h"

/* `query` has only its `on_too_large` yet. */
bool timeline_print(const Store *store, UsageQuery query, int64_t since, int64_t until,
                    Error *error);
/* The same for the time ahead; or nothing, if no GPU is booked. */
void timeline_print_bookings(const PlanInput *input);
