/* The columns of `ls`. */
#pragma once

#include "cli/table.h"
#include "plan/gpu_state.h"

#define GPU_DEFAULT_COLUMNS "label,cuda_index,model,memory,utilization,state,who"

typedef struct {
    const PlanInput *input;
    const GpuState *state;
    int gpu;
    int cuda_index;
    const Lease *kept_for; /* a waiter, or NULL */
} GpuRow;

extern const Column gpu_columns[];

Colour availability_colour(Availability availability);

/* The READ_ flags of vendor.h that these columns need. */
unsigned gpu_columns_need(const Table *table, bool json);
