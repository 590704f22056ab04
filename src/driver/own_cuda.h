/* CUDA in the calling process, for the library. Only own_cuda_start ever starts it. */
#pragma once

#include "driver/cuda.h"

#define OWN_CUDA_FUNCTIONS(X)                                                                      \
    X(cuCtxGetCurrent, (void **))                                                                  \
    X(cuDevicePrimaryCtxGetState, (int, unsigned *, int *))                                        \
    X(cuDevicePrimaryCtxRelease_v2, (int))

/* False too in a child that was forked after it started, where it cannot be used. */
bool own_cuda_has_started(void);

bool own_cuda_start(Error *error);

/* The rest need it started. Devices are CUDA's numbers. */
bool own_cuda_list(CudaDevices *devices, Error *error);

/* The device of this thread's context, then the others whose primary context is active. */
bool own_cuda_in_use(GpuList *devices, Error *error);

/* Retains the primary context and makes it current. ERROR_BUSY if the card has no place for it. */
bool own_cuda_enter(int device, void **context, Error *error);
void own_cuda_leave(int device, void *context);
