#include "plan/mask.h"
#include "model/gpu_name.h"

#include <stdio.h>
#include <stdlib.h>

enum { UUID_DIGITS = 32, BAD_ENTRY = -2 };

bool mask_is_by_uuid(const char *mask)
{
    return mask && (starts_with(mask, "GPU-") || starts_with(mask, "MIG-"));
}

bool order_is_valid(const char *order)
{
    return !order || same(order, "PCI_BUS_ID") || same(order, "FASTEST_FIRST");
}

/* The driver takes what strtoul takes, keeps 32 bits of it, and ignores the rest of the entry. */
static int gpu_by_number(const char *entry, const GpuList *unmasked)
{
    char *end;
    uint32_t number = (uint32_t)strtoul(entry, &end, 10);
    if (end == entry)
        return BAD_ENTRY;
    return number < (uint32_t)unmasked->count ? unmasked->at[number] : UNKNOWN;
}

static bool entry_names(const char *entry, const char *uuid)
{
    size_t length = strlen(uuid);
    if (length < 4)
        return false;
    if (starts_with(uuid, "MIG-GPU-")) /* the form of drivers 450 and 460 */
        return starts_with(entry, uuid) && (!entry[length] || entry[length] == ',');
    const char *end;
    int digits = uuid_match(uuid + 4, entry + 4, &end);
    return digits == UUID_DIGITS || (digits > 0 && (!*end || *end == ','));
}

static int gpu_by_uuid(const char *entry, const Snapshot *snapshot)
{
    int found = UNKNOWN;
    for (int gpu = 0; gpu < snapshot->gpu_count; gpu++) {
        if (!entry_names(entry, snapshot->gpus[gpu].uuid))
            continue;
        if (found != UNKNOWN)
            return UNKNOWN;
        found = gpu;
    }
    /* CUDA sees a partitioned card as its first instance. */
    bool has_instance = found != UNKNOWN && found + 1 < snapshot->gpu_count &&
                        snapshot->gpus[found].partitioned &&
                        snapshot->gpus[found + 1].instance != UNKNOWN;
    return found + has_instance;
}

static MaskFault add_entry(MaskReading *reading, const char *entry, const Snapshot *snapshot,
                           const GpuList *unmasked)
{
    if (mask_is_by_uuid(entry) != reading->by_uuid)
        return MASK_MIXED_KINDS;
    int gpu = reading->by_uuid ? gpu_by_uuid(entry, snapshot) : gpu_by_number(entry, unmasked);
    if (gpu < 0)
        return gpu == BAD_ENTRY ? MASK_BAD_ENTRY : MASK_NO_SUCH_GPU;
    if (list_find(&reading->gpus, gpu) != UNKNOWN) {
        reading->gpus.count = 0;
        return MASK_REPEATED;
    }
    list_add(&reading->gpus, gpu);
    reading->renumbered |=
        !reading->by_uuid && list_find(unmasked, gpu) != snapshot->gpus[gpu].index;
    return MASK_WHOLE;
}

MaskReading mask_read(const char *mask, const char *order, const Snapshot *snapshot,
                      const GpuList *unmasked)
{
    MaskReading reading = {.by_uuid = mask_is_by_uuid(mask)};
    if (!order_is_valid(order)) {
        reading.fault = MASK_BAD_ORDER;
        COPY(reading.entry, order);
    } else if (!mask) {
        reading.gpus = *unmasked;
    } else if (!*mask) {
        reading.fault = MASK_EMPTY;
    }
    for (const char *entry = mask; entry && *entry && reading.fault == MASK_WHOLE;) {
        size_t length = strcspn(entry, ",");
        reading.fault = add_entry(&reading, entry, snapshot, unmasked);
        if (reading.fault != MASK_WHOLE)
            snprintf(reading.entry, sizeof reading.entry, "%.*s", (int)length, entry);
        entry += length + (entry[length] == ',');
    }
    return reading;
}

void text_add_mask_fault(Text *text, const MaskReading *reading)
{
    static const char *const faults[] = {
        [MASK_BAD_ENTRY] = "is neither a number nor a UUID, which ends the list",
        [MASK_NO_SUCH_GPU] = "names no single GPU, which ends the list",
        [MASK_MIXED_KINDS] = "is not of the first entry's kind, which ends the list",
        [MASK_REPEATED] = "repeats a GPU, which makes CUDA refuse the whole list",
    };
    if (reading->fault == MASK_EMPTY)
        text_add(text, "it is empty");
    else if (reading->fault == MASK_BAD_ORDER)
        text_add(text, "CUDA_DEVICE_ORDER='%s' is neither PCI_BUS_ID nor FASTEST_FIRST",
                 reading->entry);
    else if (reading->fault != MASK_WHOLE)
        text_add(text, "entry '%s' %s", reading->entry, faults[reading->fault]);
}
