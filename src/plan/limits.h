/* The limits that no wait can get a request past. */
#pragma once

#include "model/request.h"
#include "plan/input.h"

/* `parent` is the lease that the request divides, or NULL. */
bool limits_check(const PlanInput *input, const Request *request, const Lease *parent, int count,
                  Error *error);
