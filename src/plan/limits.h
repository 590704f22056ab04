/* The administrator's limits that no wait can get a request past. */
#pragma once

#include "model/request.h"
#include "plan/input.h"

/* `count` is how many GPUs it would take from the machine: none, if it divides a lease. */
bool limits_check(const PlanInput *input, const Request *request, int count, Error *error);
