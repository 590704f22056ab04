/* The mask: the variable by which a job's runtime is told which GPUs to show. */
#pragma once

#include "model/gpu_set.h"

/* Hides every card from the runtime, and none from gpuset. */
#define GATE_MASK "use-gpuset"

/* What one environment tells the runtime. */
typedef struct {
    const char *mask;    /* NULL if unset */
    const char *order;   /* the same */
    bool is_gated;       /* the mask was GATE_MASK, and so counts as unset */
    bool private_server; /* a sharing server is named, and numbers the GPUs its own way */
    bool server;         /* that, or the machine's default server runs */
} RuntimeSettings;

typedef enum {
    MASK_WHOLE,
    MASK_EMPTY,
    MASK_CUT_SHORT, /* the runtime ends the list at an entry that it cannot use */
    MASK_REPEATED,  /* these two leave it no GPU at all */
    MASK_BAD_ORDER,
} MaskFault;

/* What the runtime makes of those settings. */
typedef struct {
    GpuList gpus; /* what it calls 0, 1, ... */
    MaskFault fault;
    char why[192]; /* a clause on the fault, such as "entry '7' names no single GPU" */
    bool by_uuid;
    bool renumbered; /* an entry's number is not the monitor's for its GPU */
} MaskReading;

/* How a job's mask is to be written. */
typedef enum { IDS_AUTO, IDS_INDEX, IDS_UUID } IdStyle;
