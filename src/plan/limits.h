/* The limits that no wait can get a request past. */
#pragma once

#include "model/request.h"
#include "plan/input.h"

/* `parent` is the lease that the request divides, or NULL. */
bool limits_check(const PlanInput *input, const Rules *rules, const Request *request,
                  const Lease *parent, int count, Error *error);

/* One of them. `what` begins the refusal, which names the rule and where it is set. */
bool limit_check(const Rules *rules, RuleKey key, int64_t asked, const char *what, Error *error);
