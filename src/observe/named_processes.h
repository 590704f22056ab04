/* Who is on the GPUs: the processes that the driver lists, with orphans in place of the dead. */
#pragma once

#include "observe/gpu_processes.h"

typedef struct {
    const GpuProcess *listed; /* for an orphan, the dead process whose memory it holds */
    Process process;          /* only its PID, unless `known` */
    bool known;
    bool orphan;
    bool intruder;      /* it is on a GPU that another user has leased */
    bool unleased;      /* it works there, and no lease of that GPU is for it */
    int64_t memory;     /* orphans hold theirs together, so only the first of them has it */
    const Lease *lease; /* may be NULL */
    bool parked;
    GpuProcess stand_in; /* for `listed`, since the driver lists no parked process */
} NamedProcess;

/* Points into the session, until its driver or its leases are read again. */
typedef struct {
    NamedProcess *at; /* by GPU, then by PID */
    size_t count;
} NamedProcesses;

/* Free `at` either way. */
bool named_processes_read(Session *session, NamedProcesses *processes, Error *error);
/* The same, with the processes of parked jobs under the GPUs that they have left. */
bool named_processes_read_with_parked(Session *session, NamedProcesses *processes, Error *error);

typedef enum {
    PROCESS_STATE_RUNNING,
    PROCESS_STATE_STOPPED,
    PROCESS_STATE_PARKED,
    PROCESS_STATE_ORPHAN,
    PROCESS_STATE_OUTSIDE_LEASE,
    PROCESS_STATE_DESKTOP,
    PROCESS_STATE_SERVER,
    PROCESS_STATE_DEAD,
    PROCESS_STATE_UNKNOWN,
} ProcessState;

ProcessState named_process_state(const NamedProcess *entry);
/* As `ps` gives it to scripts, such as "outside_lease". */
const char *process_state_key(ProcessState state);
/* The state for people, such as "orphan of 5777". Nothing for one that is just running. */
void text_add_process_note(Text *text, const NamedProcess *entry);
