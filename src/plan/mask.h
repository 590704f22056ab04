/* CUDA_VISIBLE_DEVICES, read exactly as the driver reads it. */
#pragma once

#include "model/snapshot.h"

typedef enum {
    MASK_WHOLE,
    MASK_EMPTY,
    MASK_BAD_ENTRY, /* these three end the list at `entry` */
    MASK_NO_SUCH_GPU,
    MASK_MIXED_KINDS,
    MASK_REPEATED, /* these two leave CUDA no GPU at all */
    MASK_BAD_ORDER,
} MaskFault;

typedef struct {
    GpuList gpus; /* what CUDA calls 0, 1, ... */
    MaskFault fault;
    char entry[64]; /* the entry, or the CUDA_DEVICE_ORDER, at fault */
    bool by_uuid;
    bool renumbered; /* an entry's number is not nvidia-smi's for its GPU */
} MaskReading;

bool mask_is_by_uuid(const char *mask);
bool order_is_valid(const char *order);

/* `mask` and `order` are NULL if unset. `unmasked` is CUDA's list without a mask, in that order;
 * a mask of UUIDs does not need it. */
MaskReading mask_read(const char *mask, const char *order, const Snapshot *snapshot,
                      const GpuList *unmasked);

/* A clause on the fault, such as "entry '7' names no GPU". */
void text_add_mask_fault(Text *text, const MaskReading *reading);
