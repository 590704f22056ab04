/* The calls that only look: gpuset_list and gpuset_current. */
#include "driver/own_cuda.h"
#include "library/holdings.h"
#include "library/status.h"
#include "library/view.h"
#include "model/gpu_name.h"
#include "plan/names.h"

static bool survey(View *view, Error *error)
{
    return holdings_open_machine(&view->machine, ENVIRONMENT_NOW, error) &&
           machine_survey(&view->machine, 0, error) && view_follow_cuda(view, error);
}

static gpuset_status finish(View *view, const GpuList *found, gpuset_gpus **gpus, Error *error)
{
    if (found && !(*gpus = handle_make(&view->machine, found, &view->cuda)))
        (void)fail_no_memory(error);
    machine_close(&view->machine);
    return *gpus ? GPUSET_OK : status_of_error(error);
}

gpuset_status gpuset_list(const char *devices, gpuset_gpus **gpus)
{
    if (!gpus)
        return status_no_place_for_handle();
    *gpus = NULL;
    Error error;
    if (!gpu_names_check("devices", devices, &error))
        return status_of_error(&error);
    View view = {0};
    GpuList named;
    MaskReading reading;
    bool found = survey(&view, &error) &&
                 machine_find_gpus(&view.machine, "devices", devices, &named, &error);
    if (found)
        named = cards_as_instances(view.machine.snapshot, &named);
    /* A CUDA that cannot start has no numbers, which is no reason to withhold the rest. */
    if (found && !view.started && machine_read_mask(&view.machine, true, &reading, &error))
        view.cuda = reading.gpus;
    return finish(&view, found ? &named : NULL, gpus, &error);
}

gpuset_status gpuset_current(gpuset_gpus **gpus)
{
    if (!gpus)
        return status_no_place_for_handle();
    *gpus = NULL;
    Error error;
    GpuList used = {0};
    if (own_cuda_has_started() && !own_cuda_in_use(&used, &error))
        return status_of_error(&error);
    if (used.count == 0)
        return status_report(GPUSET_NO_CONTEXT,
                             "no context yet: this process is on no GPU; ask again after its first "
                             "allocation or kernel");
    View view = {0};
    bool found = survey(&view, &error);
    for (int i = 0; i < used.count; i++)
        used.at[i] = view.cuda.at[used.at[i]];
    return finish(&view, found ? &used : NULL, gpus, &error);
}
