#include "acquire/recall.h"

#include <stdio.h>
#include <stdlib.h>

void text_add_seats(Text *text, const Snapshot *snapshot, const GpuList *gpus)
{
    for (int i = 0; i < gpus->count; i++) {
        const Gpu *gpu = &snapshot->gpus[gpus->at[i]];
        text_add(text, "%s%.20s%s", i ? "," : "", gpu->pci_bus_id[0] ? gpu->pci_bus_id : "-",
                 gpu->mode == MODE_EXCLUSIVE_PROCESS ? "!" : "");
    }
}

static void read_place(Gpu *gpu, char *seat)
{
    char *end;
    gpu->index = (int)strtol(gpu->label, &end, 10);
    gpu->instance = gpu->slice = *end == ':' ? (int)strtol(end + 1, NULL, 10) : UNKNOWN;
    gpu->mode = ends_with(seat, "!") ? MODE_EXCLUSIVE_PROCESS : MODE_DEFAULT;
    seat[strcspn(seat, "!")] = '\0';
    unsigned *parts[] = {&gpu->pci.domain, &gpu->pci.bus, &gpu->pci.device};
    end = seat;
    for (size_t i = 0; i < LENGTH(parts); i++)
        *parts[i] = (unsigned)strtoul(end + (*end == ':'), &end, 16);
    COPY(gpu->pci_bus_id, *end == '.' ? seat : "");
}

bool grant_recall(Grant *grant, Snapshot *snapshot, const Lease *lease)
{
    const char *labels = lease->labels, *uuids = lease->uuids, *seats = lease->seats,
               *mask = lease->mask;
    if (!seats || !mask || lease->count > MAX_GPUS)
        return false;
    for (Gpu *gpu = snapshot->gpus; gpu < snapshot->gpus + lease->count; gpu++) {
        char seat[32], entry[UUID_SIZE];
        *gpu = (Gpu){.minor = UNKNOWN, .capability = UNKNOWN, .memory_free = UNKNOWN};
        if (!text_next_entry(&labels, gpu->label, sizeof gpu->label) ||
            !text_next_entry(&uuids, gpu->uuid, sizeof gpu->uuid) ||
            !text_next_entry(&seats, seat, sizeof seat) ||
            !text_next_entry(&mask, entry, sizeof entry))
            return false;
        read_place(gpu, seat);
    }
    snapshot->gpu_count = lease->count;
    snapshot->process_count = 0;
    grant->gpus = list_from_set(snapshot_all(snapshot));
    grant->held = NOTHING_HELD;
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
    part->held = NOTHING_HELD;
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
