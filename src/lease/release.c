#include "lease/release.h"

#include <errno.h>

static bool check_release(const Lease *lease, const char *id, uid_t caller, Error *error)
{
    if (!lease)
        return fail(error, ERROR_IMPOSSIBLE,
                    "there is no lease '%.80s'; it may have ended (see 'gpuset queue')", id);
    if (!lease_obeys(lease, caller)) {
        char buffer[256];
        Text owner = TEXT(buffer);
        text_add_user(&owner, lease->uid);
        return fail(error, ERROR_IMPOSSIBLE,
                    "lease %s is %s's; only its owner or root can release it", id, buffer);
    }
    if (lease->parking.reason)
        return fail(error, ERROR_IMPOSSIBLE,
                    "%s is parked, and without its record it could never go on; use 'gpuset unpark "
                    "%s' or 'gpuset kill %s'",
                    id, id, id);
    return lease->state != LEASE_WAITING ||
           fail(error, ERROR_IMPOSSIBLE,
                "%s is still waiting, and holds nothing; end it with 'gpuset kill %s'", id, id);
}

const Lease *lease_release(const Store *store, const char *id, Error *error)
{
    const Lease *lease = store_find(store, id);
    if (!check_release(lease, id, store->self->uid, error))
        return NULL;
    LeaseFile file = store_file_of(store, lease);
    if (lease_end(&file))
        return lease;
    error_set(error, ERROR_SYSTEM, "cannot release %s: %s; check the permissions of %s", id,
              strerror(errno), store->path);
    return NULL;
}
