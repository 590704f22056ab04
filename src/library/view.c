#include "library/view.h"
#include "driver/own_cuda.h"

#include <stdlib.h>

static bool read_cuda(View *view, Error *error)
{
    CudaDevices *devices = malloc(sizeof *devices);
    if (!devices)
        return fail_no_memory(error);
    bool known = own_cuda_list(devices, error);
    view->cuda.count = 0;
    for (int i = 0; known && i < devices->count; i++) {
        int gpu = cuda_device_gpu(&devices->devices[i], view->machine.snapshot);
        known = gpu != UNKNOWN ||
                fail(error, ERROR_DRIVER,
                     "CUDA's device %d is none that nvidia-smi can identify; acquire GPUs before "
                     "CUDA's first use",
                     i);
        list_add(&view->cuda, gpu);
    }
    free(devices);
    return known;
}

static bool sees_all(const View *view)
{
    return view->cuda.count == view->machine.snapshot->gpu_count;
}

bool view_follow_cuda(View *view, Error *error)
{
    view->started = own_cuda_has_started();
    if (!view->started)
        return true;
    if (!read_cuda(view, error))
        return false;
    Machine *machine = &view->machine;
    Surroundings *surroundings = &machine->surroundings;
    surroundings->order = surroundings->lease_gpus = NULL;
    machine->numbered = true;
    machine->cuda_order = view->cuda;
    /* In a scheduler's job that has no mask, seeing a card is no sign of having been granted it. */
    if (!surroundings->mask && (surroundings->scheduler || sees_all(view)))
        return true;
    Text mask = TEXT(view->mask);
    if (snapshot_is_plain(machine->snapshot))
        text_add_labels(&mask, machine->snapshot, &view->cuda);
    else
        text_add_uuids(&mask, machine->snapshot, &view->cuda);
    machine->cuda_order = list_from_set(snapshot_all(machine->snapshot));
    surroundings->mask = view->mask;
    return true;
}

void view_explain(const View *view, Error *error)
{
    if (!view->started || sees_all(view) ||
        (error->kind != ERROR_IMPOSSIBLE && error->kind != ERROR_BUSY))
        return;
    char buffer[MESSAGE_SIZE / 2];
    Text seen = TEXT(buffer);
    text_add_gpus(&seen, view->machine.snapshot, list_to_set(&view->cuda));
    error_set(error, error->kind,
              "%s. CUDA has already started in this process, and will only ever see %s: to have "
              "others, acquire them before its first use",
              error->message, buffer);
}
