/* The state of each GPU: the driver's readings and the leases, put together. */
#pragma once

#include "plan/world.h"

typedef enum { STATE_FREE, STATE_LEASED, STATE_SHARED, STATE_BUSY, STATE_UNAVAILABLE } CardState;

#define SEVERAL_USERS ((uid_t)-2)

typedef struct {
    const char *fault;        /* why it is unavailable, or NULL */
    const Lease *holder;      /* an exclusive lease */
    const Lease *reservation; /* an exclusive reservation */
    const Lease *sharer;      /* the first of `sharers` */
    int sharers;
    uid_t user; /* whose all these are: NO_USER, one user, or SEVERAL_USERS */

    const GpuProcess *stranger; /* the first of `strangers`: working, and under no lease on it */
    int strangers;
    bool unexplained; /* memory is in use, and no process accounts for it */
    bool desktop;
    int64_t room;    /* free memory, less what sharers booked and have not used yet; or UNKNOWN */
    int64_t ceiling; /* the most room that it can have once its jobs have ended; or UNKNOWN */
} Card;

/* Fills one Card for each GPU. A `viewer` sees past its own record and the leases around it;
 * NULL is the view from outside all leases. */
void cards_assess(const World *world, const Lease *viewer, Card *cards);

CardState card_state(const Card *card);
const char *card_state_name(CardState state);
GpuSet cards_in_state(const Card *cards, int count, CardState state);

/* Why no request can ever have this GPU, or NULL. */
const char *gpu_fault(const World *world, int gpu);

/* The memory that jobs can have in all, as far as it shows now; or UNKNOWN. */
int64_t card_capacity(const World *world, int at);

/* Puts a lease on a card. `used` is what its processes use there already. */
void card_add_lease(Card *card, const Lease *lease, bool shared, int64_t used);

/* Whether a request could have this card now, if nobody else were waiting. */
bool card_admits(const Card *card, const Gpu *gpu, const Lease *request);

bool process_is_under(const GpuProcess *process, const Lease *lease);
