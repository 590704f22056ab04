#include "diagnose/inside.h"
#include "acquire/grant.h"

static const GpuList *unmasked_under(Machine *machine, Numberings *numberings, bool by_bus)
{
    if (!numberings->asked[by_bus]) {
        const char *own_order = machine->surroundings.order;
        Error ignored; /* the number is then just unknown */
        machine->surroundings.order = by_bus ? "PCI_BUS_ID" : NULL;
        machine->numbered = false;
        if (machine_number(machine, &ignored))
            numberings->unmasked[by_bus] = machine->cuda_order;
        machine->surroundings.order = own_order;
        machine->numbered = false;
        numberings->asked[by_bus] = true;
    }
    return &numberings->unmasked[by_bus];
}

int cuda_number_inside(Machine *machine, Numberings *numberings, const RosterEntry *entry)
{
    const Process *process = &entry->process;
    /* Whoever may read its maps may read its environment, so an absent variable is unset. */
    if (!entry->known || !entry->listed->compute || process_maps_gpu(process, UNKNOWN) != 1)
        return UNKNOWN;
    char mask[GPU_LIST_SIZE], order[32];
    bool masked = process_variable(process, "CUDA_VISIBLE_DEVICES", mask, sizeof mask);
    bool by_bus = process_variable(process, "CUDA_DEVICE_ORDER", order, sizeof order) &&
                  same(order, "PCI_BUS_ID");
    const GpuList *unmasked = masked && mask_is_by_uuid(mask)
                                  ? &(const GpuList){0}
                                  : unmasked_under(machine, numberings, by_bus);
    MaskReading view = mask_read(masked ? mask : NULL, NULL, machine->snapshot, unmasked);
    int number = list_find(&view.gpus, entry->listed->gpu);
    /* CUDA maps each card that it sees. If an earlier one is missing, the program set a mask. */
    for (int i = 0; i < number; i++) {
        int minor = machine->snapshot->gpus[view.gpus.at[i]].minor;
        if (minor != UNKNOWN && process_maps_gpu(process, minor) == 0)
            return UNKNOWN;
    }
    return number;
}
