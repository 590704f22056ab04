/* Ending a lease from outside its job. */
#pragma once

#include "lease/store.h"

/* Ends the lease with this ID, if the caller may. Returns it as the last scan had it, or NULL. */
const Lease *lease_release(const Store *store, const char *id, Error *error);
