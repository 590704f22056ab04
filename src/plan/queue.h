/* The queue's policy: who may start now, on which GPUs, and why the others may not. */
#pragma once

#include "plan/gpu_state.h"

typedef enum {
    VERDICT_START,
    VERDICT_NO_CARDS,
    VERDICT_BEHIND,    /* `blocker` is ahead, and is about to take what it needs */
    VERDICT_EARMARKED, /* what it needs is kept for `blocker` */
    VERDICT_LIMIT,     /* its user would hold more than max_gpus_per_user */
    VERDICT_STOPPED,
} Verdict;

typedef struct {
    const Lease *waiter;
    Verdict verdict;
    GpuSet gpus;     /* for VERDICT_START */
    GpuSet open;     /* what it could have if nobody else were waiting */
    int place;       /* 1 for the first that cannot start */
    int own_ahead;   /* its user's waiters that are ahead of it for the same GPUs */
    bool alone;      /* nobody at all is ahead of it */
    GpuSet earmarks; /* what it keeps from those behind it */
    const Lease *blocker;
    int64_t passes_at; /* when patience lets it pass an earmark, or FOREVER */
} Decision;

/* The decision for one request, which need not be among the input's waiters yet.
 * False only if memory ran out. */
bool queue_decide(const PlanInput *input, const Lease *request, Decision *decision);

/* A decision for each waiter, in the queue's order, nested ones last. Needs room for all. */
bool queue_decide_all(const PlanInput *input, Decision *decisions, size_t *count);

/* Whether a decision to start still holds, given all other leases and claims. */
bool queue_confirms(const PlanInput *input, const Decision *start);

/* Whether it is stopped, or behaves as if it were. */
bool waiter_is_passed_over(const PlanInput *input, const Lease *waiter);
