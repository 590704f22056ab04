#include "diagnose/inside.h"
#include "acquire/grant.h"

static const GpuList *unmasked_under(Session *session, Numberings *numberings, bool by_bus)
{
    if (!numberings->asked[by_bus]) {
        const char *own_order = session->environment.order;
        Error ignored; /* the number is then just unknown */
        session->environment.order = by_bus ? "PCI_BUS_ID" : NULL;
        session->numbered = false;
        if (session_number(session, &ignored))
            numberings->unmasked[by_bus] = session->cuda_order;
        session->environment.order = own_order;
        session->numbered = false;
        numberings->asked[by_bus] = true;
    }
    return &numberings->unmasked[by_bus];
}

int cuda_number_inside(Session *session, Numberings *numberings, const NamedProcess *entry)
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
                                  : unmasked_under(session, numberings, by_bus);
    MaskReading view = mask_read(masked ? mask : NULL, NULL, session->snapshot, unmasked);
    int number = list_find(&view.gpus, entry->listed->gpu);
    /* CUDA maps each card that it sees. If an earlier one is missing, the program set a mask. */
    for (int i = 0; i < number; i++) {
        int minor = session->snapshot->gpus[view.gpus.at[i]].minor;
        if (minor != UNKNOWN && process_maps_gpu(process, minor) == 0)
            return UNKNOWN;
    }
    return number;
}
