/* The mask: the variable by which a job's runtime is told which GPUs to show. */
#pragma once

#include "base/text.h"
#include "model/gpu_set.h"
#include "model/terms.h"

/* Hides every card from the runtime, and none from gpuset. */
#define GATE_MASK "use-gpuset"

/* What one environment tells the runtime. */
typedef struct {
    const char *mask;     /* NULL if unset */
    const char *variable; /* that holds it, where that is not the vendor's first */
    /* A second mask, which counts within the first. NULL too if it leaves the first as it is. */
    const char *inner_mask, *inner_variable;
    const char *order;   /* NULL if unset */
    bool is_gated;       /* the mask was GATE_MASK, and so counts as unset */
    bool private_server; /* a sharing server is named, and numbers the GPUs its own way */
    bool server;         /* that, or the machine's default server runs */
} RuntimeSettings;

/* Whether the mask alone says all, as one that gpuset wrote does. */
static inline bool mask_stands_alone(const RuntimeSettings *settings)
{
    return settings->mask && !settings->variable && !settings->inner_mask;
}

/* "NAME='value'", for a message. Nothing if there is no mask. */
void text_add_masks(Text *text, const RuntimeSettings *settings, const Terms *terms);

typedef enum {
    MASK_WHOLE,
    MASK_EMPTY,
    MASK_CUT_SHORT, /* the runtime ends the list at an entry that it cannot use */
    MASK_REPEATED,  /* these three leave it no GPU at all */
    MASK_MALFORMED,
    MASK_BAD_ORDER,
} MaskFault;

/* What the runtime makes of those settings. */
typedef struct {
    GpuList gpus; /* what it calls 0, 1, ... */
    MaskFault fault;
    const char *faulty_variable; /* NULL for the vendor's first */
    char why[192]; /* a clause on the fault, such as "entry '7' names no single GPU" */
    bool by_uuid;
    bool renumbered; /* an entry's number is not the monitor's for its GPU */
} MaskReading;

/* How a job's mask is to be written. */
typedef enum { IDS_AUTO, IDS_INDEX, IDS_UUID } IdStyle;
