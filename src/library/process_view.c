#include "library/process_view.h"

#include <stdlib.h>

static bool read_cuda(ProcessView *view, Error *error)
{
    RuntimeDevices *devices = malloc(sizeof *devices);
    if (!devices)
        return fail_no_memory(error);
    bool known = view->session.vendor->own_runtime.list(devices, error);
    view->cuda.count = 0;
    for (int i = 0; known && i < devices->count; i++) {
        int gpu = runtime_device_gpu(&devices->devices[i], view->session.snapshot);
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

static bool sees_all(const ProcessView *view)
{
    return view->cuda.count == view->session.snapshot->gpu_count;
}

bool view_follow_cuda(ProcessView *view, Error *error)
{
    const VendorOwnRuntime *runtime = &view->session.vendor->own_runtime;
    view->started = runtime->list && runtime->has_started();
    if (!view->started)
        return true;
    if (!read_cuda(view, error))
        return false;
    Session *session = &view->session;
    Environment environment = session->environment;
    environment.runtime.order = environment.lease_gpus = NULL;
    GpuList unmasked = view->cuda;
    char buffer[GPU_LIST_SIZE];
    Text mask = TEXT(buffer);
    /* In a scheduler's job that has no mask, seeing a card is no sign of having been granted it. */
    if (environment.runtime.mask || !(environment.scheduler || sees_all(view))) {
        if (snapshot_is_plain(session->snapshot))
            text_add_labels(&mask, session->snapshot, &view->cuda);
        else
            text_add_uuids(&mask, session->snapshot, &view->cuda);
        unmasked = list_from_set(snapshot_all(session->snapshot));
        environment.runtime.mask = buffer;
    }
    if (!text_check_whole(&mask, "the list of GPUs", error) ||
        !session_set_environment(session, &environment, error))
        return false;
    session_set_numbering(session, &unmasked);
    return true;
}

void view_explain(const ProcessView *view, Error *error)
{
    if (!view->started || sees_all(view) ||
        (error->kind != ERROR_IMPOSSIBLE && error->kind != ERROR_BUSY))
        return;
    char buffer[MESSAGE_SIZE / 2];
    Text seen = TEXT(buffer);
    text_add_gpus(&seen, view->session.snapshot, list_to_set(&view->cuda));
    error_rephrase(
        error,
        "%s. CUDA has already started in this process, and will only ever see %s: to have "
        "others, acquire them before its first use",
        error->message, buffer);
}
