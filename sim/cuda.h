/* What the files of the simulated libcuda share. */
#pragma once

#include "machine.h"
#include "vendor/nvidia/cuda_abi.h"

enum { CU_ERROR_INVALID_VALUE = 1, CU_ERROR_INVALID_CONTEXT = 201, CU_ERROR_ILLEGAL_STATE = 401 };

typedef struct {
    int count;
    Unit at[SIM_CARDS];
} Devices;

/* The devices that CUDA_DEVICE_ORDER and CUDA_VISIBLE_DEVICES give, or cuInit's error. It shares
 * no code with gpuset's reading of them, so that each checks the other. */
int cuda_enumerate(const SimMachine *machine, Devices *devices);

/* 0 and the device's unit, or the error of a call that names it. */
int cuda_find(int device, Unit *unit);

/* cuda_checkpoint.c: from a process's first context on, a thread of its own answers the checkpoint
 * calls. */
void checkpoint_serve(void);
/* Around each call that needs a context. The first blocks while the process is locked or parked. */
void call_begin(void);
void call_end(void);

/* cuda_contexts.c, for cuda_checkpoint.c. */
int cuCtxGetDevice(int *device);
int64_t primaries_size(void);
void primaries_move_out(void);
int primaries_move_in(void);
