/* What /proc tells of processes. */
#pragma once

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>
#include <sys/types.h>

typedef struct {
    pid_t pid, parent, group, session;
    uid_t uid;
    char state; /* as in ps, but S while it waits after a vfork, when it is safe to read */
    char name[32];
    int64_t start; /* clock ticks since boot: with the PID, it names one process for good */
    bool is_kernel_thread;
    bool forked_only; /* it has not called exec since its fork */
    bool ending;
    uint32_t caught_signals; /* see process_catches */
    int64_t processor_time;
    int wait_status; /* of a zombie */
} Process;

/* Less processor time than this is what an idle server takes to look at its sockets. */
#define NOTICEABLE_WORK (300 * MILLISECOND)

typedef enum { PROCESS_FOUND, PROCESS_HIDDEN, PROCESS_GONE } Lookup;

/* A zombie is gone. */
Lookup process_read(pid_t pid, Process *process);

/* Parses /proc/PID/stat. PROCESS_HIDDEN if it is malformed. */
Lookup process_parse_stat(const char *stat, Process *process);

/* Whether the very process with this start time is still there. */
bool process_lives(pid_t pid, int64_t start);
/* Whether it ends within `allowance`. It need not be the caller's child, and is not reaped. */
bool process_await_end(const Process *process, int64_t allowance);

/* Whether it has a handler for this signal, which is below 32. */
bool process_catches(const Process *process, int signal);

/* When it started, as a time of clock_now(). */
int64_t process_started_at(const Process *process);

/* Its command line, or its name in brackets. Raw bytes, cut to fit. */
void process_add_command(Text *text, const Process *process);

/* A variable of its initial environment. Only one's own processes tell. */
bool process_variable(const Process *process, const char *name, char *value, size_t size);
/* The same as 1 or 0; or UNKNOWN if it showed no variables, or lost them to an exec meanwhile. */
int process_find_variable(const Process *process, const char *name, char *value, size_t size);

/* Its "maps", "environ" or "cmdline"; or NULL. Also NULL for a process that is stuck in the kernel,
 * whose memory could block a reader for good. */
FILE *process_open_memory_file(const Process *process, const char *file);

/* A descriptor that polls readable when the process has ended, or -1 (Linux before 5.3). */
int process_open(pid_t pid);

/* Signals this very process, never a later one with its PID. */
bool process_signal(const Process *process, int signal);

/* A descriptor for writing where its standard error goes, or -1. */
int process_open_standard_error(const Process *process);

typedef struct {
    Process *at; /* by PID; the caller frees it */
    size_t count;
} ProcessList;

/* Every live process that we may see. */
bool process_list(ProcessList *list);
/* Only the processes of `uid` that started at `since` or later. It reads far less. */
bool process_list_recent(ProcessList *list, uid_t uid, int64_t since);
const Process *process_list_find(const ProcessList *list, pid_t pid);
bool process_list_descends(const ProcessList *list, const Process *process, pid_t ancestor);
/* Whether any of them has a handler for this signal. */
bool process_list_catches(const ProcessList *list, int signal);
