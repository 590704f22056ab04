/* Child processes that their parent talks to through a socket. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

enum { MOST_PASSED_DESCRIPTORS = 2 };

typedef struct {
    pid_t pid;  /* as from fork(): 0 in the child, and -1 with errno if there is none */
    int socket; /* each side's own end. It keeps messages whole, and is closed by exec */
} Child;

Child child_fork(void);

/* For a new process that is to outlive its parent: leaves the session, takes a name for ps, and
 * closes every descriptor but `keep` and `input`, which becomes standard input. */
void child_withdraw(const char *name, int input, int keep);

/* One message, with copies of `count` descriptors. */
bool message_send(int socket, const void *data, size_t size, const int *descriptors, size_t count);
/* Returns the message's size, or at most 0. Descriptors that did not come are -1. */
ssize_t message_receive(int socket, void *data, size_t size, int *descriptors, size_t count);
