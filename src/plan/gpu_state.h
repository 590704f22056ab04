/* The state of each GPU: the driver's readings and the leases, put together. */
#pragma once

#include "plan/input.h"

typedef enum { GPU_FREE, GPU_LEASED, GPU_SHARED, GPU_BUSY, GPU_UNAVAILABLE } Availability;

#define SEVERAL_USERS ((uid_t)-2)

typedef struct {
    const char *fault;        /* why it is unavailable, or NULL */
    const Lease *holder;      /* an exclusive lease */
    const Lease *reservation; /* an exclusive reservation */
    const Lease *sharer;      /* the first of `sharers` */
    int sharers;
    uid_t user; /* whose all these are: NO_USER, one user, or SEVERAL_USERS */

    const GpuProcess
        *unleased_process; /* the first of `unleased_count`: working, and under no lease on it */
    int unleased_count;
    bool unexplained; /* memory is in use, and no process accounts for it */
    bool desktop;
    int64_t room;    /* free memory, less what sharers booked and have not used yet; or UNKNOWN */
    int64_t ceiling; /* the most room that it can have once its jobs have ended; or UNKNOWN */
} GpuState;

/* Fills one GpuState for each GPU. A `viewer` sees past its own record and the leases around it;
 * NULL is the view from outside all leases. */
void gpu_states_assess(const PlanInput *input, const Lease *viewer, GpuState *states);

Availability gpu_availability(const GpuState *state);
const char *availability_name(Availability availability);
GpuSet gpus_with_availability(const GpuState *states, int count, Availability availability);

/* Why no request can ever have this GPU, or NULL. */
const char *gpu_fault(const PlanInput *input, int gpu);

/* The memory that jobs can have in all, as far as it shows now; or UNKNOWN. */
int64_t gpu_capacity_for_jobs(const PlanInput *input, int at);

/* Puts a lease on a card. `used` is what its processes use there already. */
void gpu_state_add_lease(GpuState *state, const Lease *lease, bool shared, int64_t used);

/* Whether a request could have this card now, if nobody else were waiting. */
bool gpu_state_admits(const GpuState *state, const Gpu *gpu, const Lease *request);

/* Whether no process of the lease is on its GPUs: 1, 0 or UNKNOWN. */
int lease_is_idle(const PlanInput *input, const Lease *lease);
