/* GPUs of which a message says the same, so that it stays short however many there are. */
#pragma once

#include "model/gpu_set.h"

enum { MOST_GROUPS = 8, CLAUSE_SIZE = 200 };

typedef struct {
    struct {
        char clause[CLAUSE_SIZE];
        GpuSet gpus;
    } at[MOST_GROUPS];
    int count;
    int left_out; /* GPUs whose clause would have made one group too many */
} GpuGroups;

void gpu_groups_add(GpuGroups *groups, int gpu, const char *clause);
