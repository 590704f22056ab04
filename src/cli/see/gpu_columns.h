/* The columns of `ls`. */
#pragma once

#include "cli/table.h"
#include "plan/cards.h"

#define GPU_DEFAULT_COLUMNS "label,cuda_index,model,memory,utilization,state,who"

typedef struct {
    const World *world;
    const Card *card;
    int gpu;
    int cuda_index;
} GpuRow;

extern const Column gpu_columns[];

Colour state_colour(CardState state);

/* The READ_ flags of driver.h that these columns need. */
unsigned gpu_columns_need(const Table *table, bool json);
