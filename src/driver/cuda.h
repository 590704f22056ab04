/* libcuda. cuInit is slow, can hang and cannot be undone, so it is called in a helper process. */
#pragma once

#include "base/error.h"
#include "driver/cuda_abi.h"
#include "driver/symbols.h"
#include "model/properties.h"

#define CUDA_SONAME "libcuda.so.1"

typedef struct {
    CUDA_FUNCTIONS(SYMBOL_FIELD)
} Cuda;

bool cuda_load(Cuda *table, Error *error);

/* Turns a failure of cuInit into its cause and remedy. Returns whether it succeeded. */
bool cuda_check_init(int status, Error *error);

/* Lists the devices of a started CUDA. Without `properties`, only their UUIDs. */
bool cuda_list(const Cuda *cuda, bool properties, CudaDevices *devices, Error *error);
