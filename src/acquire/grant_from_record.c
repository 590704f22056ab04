#include "acquire/grant_from_record.h"

#include <stdio.h>
#include <stdlib.h>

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

bool grant_from_record(Grant *grant, Snapshot *snapshot, const Lease *lease)
{
    const char *labels = lease->labels, *uuids = lease->uuids, *pci_ids = lease->pci_ids,
               *mask = lease->mask;
    if (!pci_ids || !mask || lease->count > MAX_GPUS)
        return false;
    for (Gpu *gpu = snapshot->gpus; gpu < snapshot->gpus + lease->count; gpu++) {
        char pci_id[32], entry[UUID_SIZE];
        *gpu = (Gpu){.minor = UNKNOWN, .capability = UNKNOWN, .memory_free = UNKNOWN};
        if (!text_next_entry(&labels, gpu->label, sizeof gpu->label) ||
            !text_next_entry(&uuids, gpu->uuid, sizeof gpu->uuid) ||
            !text_next_entry(&pci_ids, pci_id, sizeof pci_id) ||
            !text_next_entry(&mask, entry, sizeof entry))
            return false;
        read_place(gpu, pci_id);
    }
    snapshot->gpu_count = lease->count;
    snapshot->process_count = 0;
    grant->gpus = list_from_set(snapshot_all(snapshot));
    grant->file = NO_LEASE_FILE;
    COPY(grant->id, lease->id);
    COPY(grant->labels, lease->labels);
    COPY(grant->uuids, lease->uuids);
    COPY(grant->mask, lease->mask);
    return true;
}

static void select_entries(char *buffer, size_t size, const char *list, const GpuList *positions)
{
    Text text = text_over(buffer, size);
    for (int i = 0; i < positions->count; i++) {
        char entry[UUID_SIZE];
        const char *rest = list;
        for (int at = 0; at <= positions->at[i]; at++)
            text_next_entry(&rest, entry, sizeof entry);
        text_add(&text, "%s%s", i ? "," : "", entry);
    }
}

void grant_select(Grant *part, const Grant *whole, const GpuList *positions)
{
    COPY(part->id, whole->id);
    part->file = NO_LEASE_FILE;
    part->gpus.count = 0;
    for (int i = 0; i < positions->count; i++)
        list_add(&part->gpus, whole->gpus.at[positions->at[i]]);
    select_entries(part->labels, sizeof part->labels, whole->labels, positions);
    select_entries(part->uuids, sizeof part->uuids, whole->uuids, positions);
    select_entries(part->mask, sizeof part->mask, whole->mask, positions);
}

static int find_entry(const char *list, const char *wanted)
{
    char entry[UUID_SIZE];
    for (int at = 0; text_next_entry(&list, entry, sizeof entry); at++)
        if (same(entry, wanted))
            return at;
    return UNKNOWN;
}

bool grant_find_mask(const Grant *grant, const char *mask, GpuList *positions)
{
    positions->count = 0;
    for (char entry[UUID_SIZE]; text_next_entry(&mask, entry, sizeof entry);) {
        int at = find_entry(grant->mask, entry);
        if (at == UNKNOWN || at >= grant->gpus.count || list_find(positions, at) != UNKNOWN)
            return false;
        list_add(positions, at);
    }
    return positions->count > 0 && !*mask;
}

void grant_renumber(Grant *grant)
{
    if (mask_is_by_uuid(grant->mask))
        return;
    Text mask = TEXT(grant->mask);
    for (int i = 0; i < grant->gpus.count; i++)
        text_add(&mask, "%s%d", i ? "," : "",
                 gpus_count(list_to_set(&grant->gpus) & (gpu_bit(grant->gpus.at[i]) - 1)));
}
