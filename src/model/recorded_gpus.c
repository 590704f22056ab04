#include "model/recorded_gpus.h"

#include <stdlib.h>

#define ENOUGH_MEMORY (INT64_MAX / 256) /* and yet small enough to take percentages of */

void text_add_pci_ids(Text *text, const Snapshot *snapshot, const GpuList *gpus)
{
    for (int i = 0; i < gpus->count; i++) {
        const Gpu *gpu = &snapshot->gpus[gpus->at[i]];
        text_add(text, "%s%.20s%s", i ? "," : "", gpu->pci_bus_id[0] ? gpu->pci_bus_id : "-",
                 gpu->mode == MODE_EXCLUSIVE_PROCESS ? "!" : "");
    }
}

static void read_place(Gpu *gpu, char *pci_id)
{
    char *end;
    gpu->index = (int)strtol(gpu->label, &end, 10);
    gpu->instance = gpu->slice = *end == ':' ? (int)strtol(end + 1, NULL, 10) : UNKNOWN;
    gpu->mode = ends_with(pci_id, "!") ? MODE_EXCLUSIVE_PROCESS : MODE_DEFAULT;
    pci_id[strcspn(pci_id, "!")] = '\0';
    unsigned *parts[] = {&gpu->pci.domain, &gpu->pci.bus, &gpu->pci.device};
    end = pci_id;
    for (size_t i = 0; i < LENGTH(parts); i++)
        *parts[i] = (unsigned)strtoul(end + (*end == ':'), &end, 16);
    COPY(gpu->pci_bus_id, *end == '.' ? pci_id : "");
}

static void add_gpus(Snapshot *snapshot, const Lease *lease)
{
    const char *labels = lease->labels, *pci_ids = lease->pci_ids ? lease->pci_ids : "";
    Gpu gpu = {.minor = UNKNOWN,
               .capability = UNKNOWN,
               .memory_free = ENOUGH_MEMORY,
               .lists_processes = true};
    for (const char *uuids = lease->uuids; text_next_entry(&uuids, gpu.uuid, sizeof gpu.uuid);) {
        char pci_id[sizeof gpu.pci_bus_id];
        text_next_entry(&labels, gpu.label, sizeof gpu.label);
        text_next_entry(&pci_ids, pci_id, sizeof pci_id);
        read_place(&gpu, pci_id);
        if (snapshot->gpu_count < MAX_GPUS && !snapshot_find_uuids(snapshot, gpu.uuid))
            snapshot->gpus[snapshot->gpu_count++] = gpu;
    }
}

void snapshot_from_records(Snapshot *snapshot, const Lease *const *leases, size_t count)
{
    snapshot->gpu_count = snapshot->process_count = 0;
    for (size_t i = 0; i < count; i++)
        add_gpus(snapshot, leases[i]);
}
