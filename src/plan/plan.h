/* The plan for everybody who waits: in the machine's queue, and in those inside leases. It has no
 * viewer: waiters, `queue`, `ls` and `top` all get the same plan from the same input. */
#pragma once

#include "plan/queue.h"

typedef struct {
    Decision *decisions; /* in the order of their turns, those inside leases last */
    size_t count;
    const Lease *kept_for[MAX_GPUS]; /* by the machine's own queue; or NULL */
    const Lease **leaving;           /* what the decisions point into */
} Plan;

/* False only if memory ran out. Free it either way. */
bool plan_make(const PlanInput *input, Plan *plan);
void plan_free(Plan *plan);
const Decision *plan_decision_for(const Plan *plan, const Lease *waiter);
/* The waiter for which this lease is to step aside now, or NULL. */
const Lease *plan_asker_of(const Plan *plan, const Lease *holder);
