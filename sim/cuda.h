/* What the files of the simulated libcuda share. */
#pragma once

#include "machine.h"
#include "vendor/nvidia/cuda_abi.h"

enum { CU_ERROR_INVALID_VALUE = 1, CU_ERROR_INVALID_CONTEXT = 201, CU_ERROR_NOT_SUPPORTED = 801 };

typedef struct {
    int count;
    Unit at[SIM_CARDS];
} Devices;

/* The devices that CUDA_DEVICE_ORDER and CUDA_VISIBLE_DEVICES give, or cuInit's error. It shares
 * no code with gpuset's reading of them, so that each checks the other. */
int cuda_enumerate(const SimMachine *machine, Devices *devices);

/* 0 and the device's unit, or the error of a call that names it. */
int cuda_find(int device, Unit *unit);
