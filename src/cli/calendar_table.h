/* The drains and the bookings, as `queue` and `usage` list them. */
#pragma once

#include "cli/table.h"
#include "plan/input.h"

/* Sets "drains" and "bookings", where there are any. */
void calendar_add_json(json_t *document, const PlanInput *input);

/* Each after a blank line; or nothing, if there is none. */
void calendar_print_drains(const PlanInput *input);
void calendar_print_bookings(const PlanInput *input);
