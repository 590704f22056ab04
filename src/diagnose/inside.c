#include "diagnose/inside.h"

static const GpuList *unmasked_under(const Session *session, Numberings *numberings,
                                     RuntimeSettings settings)
{
    bool by_bus = settings.order != NULL;
    Error ignored; /* the number is then just unknown */
    if (!numberings->asked[by_bus] && session->vendor->mask_needs_numbering(&settings)) {
        numberings->asked[by_bus] = true;
        if (!session->vendor->number(session->snapshot, &settings, &session->driver.timeout,
                                     &numberings->unmasked[by_bus], &ignored))
            numberings->unmasked[by_bus].count = 0;
    }
    return &numberings->unmasked[by_bus];
}

int runtime_number_inside(const Session *session, Numberings *numberings, const NamedProcess *entry)
{
    const Vendor *vendor = session->vendor;
    const Process *process = &entry->process;
    /* Whoever may read its maps may read its environment, so an absent variable is unset. */
    if (!entry->known || !entry->listed->compute || vendor->process_maps_gpu(process, UNKNOWN) != 1)
        return UNKNOWN;
    OthersVariables variables = {.process = process};
    RuntimeSettings settings = vendor->read_settings(&variables);
    if (settings.is_gated) /* so the program set a mask itself */
        return UNKNOWN;
    if (settings.order && !same(settings.order, vendor->terms.bus_order))
        settings.order = NULL;
    MaskReading view = vendor->read_mask(&settings, session->snapshot,
                                         unmasked_under(session, numberings, settings));
    int number = list_find(&view.gpus, entry->listed->gpu);
    /* The runtime maps each card that it sees. If an earlier one is missing, the program set a
     * mask. */
    for (int i = 0; i < number; i++) {
        int minor = session->snapshot->gpus[view.gpus.at[i]].minor;
        if (minor != UNKNOWN && vendor->process_maps_gpu(process, minor) == 0)
            return UNKNOWN;
    }
    return number;
}
