/* GPUs that were given to a job, and the mask that puts the job on them. */
#pragma once

#include "model/request.h"
#include "observe/session.h"

enum { GPU_LIST_SIZE = MAX_GPUS * 64 };

typedef struct {
    char id[LEASE_ID_SIZE]; /* empty for a dry run */
    LeaseFile file;
    GpuList gpus; /* in the order of CUDA's numbers inside the job */
    char labels[MAX_GPUS * 8];
    char uuids[GPU_LIST_SIZE];
    char mask[GPU_LIST_SIZE]; /* for CUDA_DEVICE_ORDER=PCI_BUS_ID */
} Grant;

/* Fills all but `id` and `file`. */
bool grant_describe(Grant *grant, Session *session, const GpuList *gpus, IdStyle style,
                    Error *error);

/* Refuses a style that could put the job on another card, before anything is waited for. */
bool grant_check_style(Session *session, GpuSet candidates, IdStyle style, Error *error);
