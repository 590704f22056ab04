/* What a lease's record keeps of its GPUs, so that its ranks need not ask the driver. */
#pragma once

#include "acquire/grant.h"

enum {
    PCI_IDS_SIZE = MAX_GPUS * 24,
    MOST_GPUS_WITH_DETAILS = 64 /* more might not fit in a record */
};

/* Each GPU's PCI address, with "!" after it in exclusive-process mode. */
void text_add_pci_ids(Text *text, const Snapshot *snapshot, const GpuList *gpus);

/* Makes a snapshot of only the lease's GPUs, and their grant. False if the record lacks a part. */
bool grant_from_record(Grant *grant, Snapshot *snapshot, const Lease *lease);

/* The GPUs at these positions of `whole`, with no descriptor. */
void grant_select(Grant *part, const Grant *whole, const GpuList *positions);

/* The positions in the grant of a mask's entries. False unless each is spelt as in the grant's. */
bool grant_find_mask(const Grant *grant, const char *mask, GpuList *positions);

/* The mask for a place where the other cards are absent. */
void grant_renumber(Grant *grant);
