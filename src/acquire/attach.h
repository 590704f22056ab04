/* Binding a lease to a process after it was granted, as `env` needs: only when its output is
 * evaluated is it known which shell that is. */
#pragma once

#include "observe/session.h"

/* How long such a lease lasts unbound. */
#define ATTACH_TIME (10 * SECOND)

bool lease_attach(Session *session, const char *id, pid_t pid, Error *error);
