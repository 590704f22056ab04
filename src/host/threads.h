/* What /proc tells of a process's threads. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

typedef struct {
    pid_t *at; /* the caller frees it */
    size_t count;
} ThreadList;

/* Empty if the process has gone, or cannot be listed. */
ThreadList threads_list(pid_t pid);

/* Where a thread sleeps or is stopped. Both addresses are 0 while it runs. */
typedef struct {
    long system_call; /* its number, or UNKNOWN outside one */
    uint64_t first_argument;
    uint64_t stack, instruction;
} ThreadPlace;

/* It takes the right to ptrace the process. */
bool thread_read_place(pid_t thread, ThreadPlace *place);

/* The number after this label, such as "\nSigIgn:", in its file "status"; or 0. */
uint64_t thread_read_status(pid_t thread, const char *label, int base);

/* The process that traces it, or 0. */
pid_t thread_tracer(pid_t thread);

/* Whether this signal waits for the thread itself, rather than for its process, and is not blocked.
 */
bool thread_is_about_to_take(pid_t thread, int signal);
