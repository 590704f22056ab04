/* Adding up everybody's files of use. */
#pragma once

#include "lease/store.h"

/* Milliseconds of one GPU, and joules. `worked`, `joules` and `unleased` may be UNKNOWN. */
typedef struct {
    int64_t held, worked, waited, joules, unleased;
    int64_t measured; /* the part of `held` in which work was measured */
} UseSum;

#define NO_USE ((UseSum){.worked = UNKNOWN, .joules = UNKNOWN, .unleased = UNKNOWN})

void use_sum_add(UseSum *sum, const UseSum *more);
/* The part of `held` in which nobody could tell whether kernels ran. */
int64_t use_sum_unmeasured(const UseSum *sum);

typedef struct {
    const int64_t *bounds; /* of the periods, rising, in milliseconds since 1970 */
    size_t period_count;   /* one fewer than there are bounds */
    /* Once for each user, GPU and period with any use, user by user. Time in which several of a
     * user's leases had one GPU counts once. */
    void (*on_sum)(void *context, uid_t uid, const char *gpu, size_t period, const UseSum *sum);
    void (*on_too_large)(uid_t uid); /* the rest of that user's files is passed over */
    void *context;
} UsageQuery;

/* The first that ends after the moment. */
size_t usage_period_at(const UsageQuery *query, int64_t moment);

enum { MOST_USE_MIB = 128 /* of one user, in one query */ };

/* The leases of the store's last scan count up to now. */
bool usage_read(const Store *store, const UsageQuery *query, Error *error);
