/* The part of amdgpu that keeps KFD's list of processes, and counts their memory. It is a process
 * of its own, so that a job's files go however the job ends. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

typedef struct {
    int gpu; /* amd-smi's number */
    int64_t bytes;
} MemoryOrder;

/* Returns its PID once it serves, or -1. It ends with its parent. */
pid_t sim_kernel_start(void);

/* Returns a descriptor that keeps the memory, or -1 if there is no room. */
int sim_kernel_take(MemoryOrder order);
/* Whether this is a simulation of an AMD machine. */
bool sim_kernel_is_there(void);
