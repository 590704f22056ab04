/* GPUs that were given to a job, and the mask that puts the job on them. */
#pragma once

#include "acquire/machine.h"
#include "model/request.h"

enum { GPU_LIST_SIZE = MAX_GPUS * 64 };

typedef struct {
    char id[LEASE_ID_SIZE]; /* empty for a dry run */
    Held held;
    GpuList gpus; /* in the order of CUDA's numbers inside the job */
    char labels[MAX_GPUS * 8];
    char uuids[GPU_LIST_SIZE];
    char mask[GPU_LIST_SIZE]; /* for CUDA_DEVICE_ORDER=PCI_BUS_ID */
} Grant;

/* Fills all but `id` and `held`. */
bool grant_describe(Grant *grant, Machine *machine, const GpuList *gpus, IdStyle style,
                    Error *error);

/* Refuses a style that could put the job on another card, before anything is waited for. */
bool grant_check_style(Machine *machine, GpuSet candidates, IdStyle style, Error *error);
