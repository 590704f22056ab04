/* What leases' records keep of their GPUs, for a reader that does not ask the driver. */
#pragma once

#include "model/lease.h"

enum {
    PCI_IDS_SIZE = MAX_GPUS * 24,
    MOST_GPUS_WITH_DETAILS = 64 /* more might not fit a record */
};

/* Each GPU's PCI address, with "!" after it in exclusive-process mode. */
void text_add_pci_ids(Text *text, const Snapshot *snapshot, const GpuList *gpus);

/* Replaces the snapshot's GPUs by those that the leases name, in the order in which they do. Their
 * memory is taken to be enough for anything. */
void snapshot_from_records(Snapshot *snapshot, const Lease *const *leases, size_t count);
