/* Passing a lease on to its holder's next job, at a fraction of the cost of a new one. */
#pragma once

#include "acquire/grant.h"

/* True if the grant now stands for `request`, as a new turn in the queue would have given it: it is
 * exclusive, nobody waits but `own_ticket`, and the driver shows its GPUs free. Any doubt or error
 * gives false, and the caller then lets go and asks in the usual way. */
bool lease_renew(Session *session, const Request *request, const Grant *grant,
                 const char *own_ticket);
