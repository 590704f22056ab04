#include "observe/session.h"
#include "base/hash.h"
#include "base/units.h"
#include "model/recorded_gpus.h"
#include "observe/gpu_processes.h"
#include "plan/names.h"

#include <stdlib.h>

bool session_open(Session *session, void (*on_slow_driver)(void), Error *error)
{
    *session = (Session){.readings = calloc(1, sizeof(Snapshot)),
                         .processes = calloc(MAX_PROCESSES, sizeof(GpuProcess))};
    session->snapshot = session->readings;
    if (!session->readings || !session->processes)
        return fail_no_memory(error);
    if (!config_read(&session->config, error))
        return false;
    identity_read(&session->identity);
    environment_read(&session->environment);
    session->driver.timeout = (Timeout){session->config.driver_timeout, on_slow_driver};
    session->store = (Store){.path = session->config.state_dir, .self = &session->identity};
    return true;
}

void session_close(Session *session)
{
    driver_close(&session->driver);
    store_close(&session->store);
    free(session->readings);
    free(session->processes);
    session->snapshot = session->readings = NULL;
    session->processes = NULL;
}

static uint64_t inventory_of(const Snapshot *snapshot)
{
    uint64_t hash = HASH_START;
    for (const Gpu *gpu = snapshot->gpus; gpu < snapshot->gpus + snapshot->gpu_count; gpu++)
        hash = hash_text(hash_bytes(hash, &gpu->health, sizeof gpu->health), gpu->uuid);
    return hash;
}

bool session_collect_driver(Session *session, Error *error)
{
    if (!driver_collect(&session->driver, session->readings, error))
        return false;
    session_forget_processes(session);
    uint64_t inventory = inventory_of(session->snapshot);
    if (inventory != session->inventory) {
        session->inventory = inventory;
        session->numbered = false;
        store_locate(&session->store, session->snapshot, true);
    }
    return true;
}

bool session_read_driver(Session *session, GpuSet gpus, unsigned extras, Error *error)
{
    return driver_ask(&session->driver, gpus, extras, error) &&
           session_collect_driver(session, error);
}

bool session_read_leases(Session *session, ScanDepth depth, Error *error)
{
    session_forget_processes(session);
    if (!store_scan(&session->store, depth, error))
        return false;
    store_locate(&session->store, session->snapshot, false);
    return true;
}

bool session_survey(Session *session, unsigned extras, Error *error)
{
    if (!session_read_driver(session, EVERY_GPU, extras, error) ||
        !session_read_leases(session, SCAN_ALL, error))
        return false;
    session_look_closely(session);
    return true;
}

/* CUDA may number a card that NVML cannot identify. If there is only one such, it must be that. */
static int only_nameless_gpu(const Session *session)
{
    GpuSet nameless = 0;
    for (int gpu = 0; gpu < session->snapshot->gpu_count; gpu++)
        if (!session->snapshot->gpus[gpu].uuid[0] &&
            session->snapshot->gpus[gpu].health != HEALTH_DENIED)
            nameless |= gpu_bit(gpu);
    nameless &= ~list_to_set(&session->cuda_order);
    return gpus_count(nameless) == 1 ? gpus_next(nameless, 0) : UNKNOWN;
}

static bool ask_cuda_order(Session *session, const char *order, Error *error)
{
    CudaDevices *devices = malloc(sizeof *devices);
    if (!devices)
        return fail_no_memory(error);
    bool known =
        driver_ask_cuda(&session->driver.timeout, &(CudaQuestion){.order = order}, devices, error);
    session->cuda_order.count = 0;
    for (int i = 0; known && i < devices->count; i++) {
        int gpu = cuda_device_gpu(&devices->devices[i], session->snapshot);
        if (gpu == UNKNOWN)
            gpu = only_nameless_gpu(session);
        if (gpu == UNKNOWN)
            known =
                fail(error, ERROR_DRIVER,
                     "CUDA's device %d is none that nvidia-smi can identify; name GPUs by UUID", i);
        else
            list_add(&session->cuda_order, gpu);
    }
    free(devices);
    return known;
}

bool session_number(Session *session, Error *error)
{
    if (session->numbered)
        return true;
    const Snapshot *snapshot = session->snapshot;
    const char *order = session->environment.order;
    bool by_bus = (order && same(order, "PCI_BUS_ID")) || !snapshot_is_mixed(snapshot);
    if (by_bus && snapshot_is_plain(snapshot) && !session->environment.private_mps)
        session->cuda_order = list_from_set(snapshot_all(snapshot));
    else if (!ask_cuda_order(session, order_is_valid(order) ? order : NULL, error))
        return false;
    session->numbered = true;
    return true;
}

bool session_read_mask(Session *session, bool whole_view, MaskReading *reading, Error *error)
{
    const Environment *environment = &session->environment;
    const char *mask = environment->mask;
    bool has_numbers = mask ? *mask && !mask_is_by_uuid(mask) : whole_view;
    if (has_numbers && order_is_valid(environment->order) && !session_number(session, error)) {
        error_rephrase(error, "cannot tell how CUDA numbers these GPUs: %s", error->message);
        return false;
    }
    *reading = mask_read(mask, environment->order, session->snapshot, &session->cuda_order);
    return true;
}

bool session_find_gpus(Session *session, const char *what, const char *list, GpuList *gpus,
                       Error *error)
{
    MaskReading reading = {0};
    *gpus = list_from_set(snapshot_all(session->snapshot));
    return !list ||
           ((!names_need_cuda(list) || session_read_mask(session, true, &reading, error)) &&
            names_resolve(what, list, session->snapshot, &reading.gpus, gpus, error));
}

void session_look_closely(Session *session)
{
    if (session->identified != IDENTIFIED_CLOSELY)
        gpu_processes_identify(session, true, session->processes);
    session->identified = IDENTIFIED_CLOSELY;
}

void session_forget_processes(Session *session)
{
    session->identified = IDENTIFIED_NOT;
}

PlanInput session_input(Session *session)
{
    if (session->identified == IDENTIFIED_NOT) {
        gpu_processes_identify(session, false, session->processes);
        session->identified = IDENTIFIED_QUICKLY;
    }
    return (PlanInput){.snapshot = session->snapshot,
                       .processes = session->processes,
                       .process_count = session->snapshot->process_count,
                       .leases = session->store.live,
                       .lease_count = session->store.live_count,
                       .now = clock_now(),
                       .excluded = names_find(session->config.exclude, session->snapshot),
                       .patience = session->config.patience,
                       .idle_memory = session->config.idle_memory,
                       .max_gpus_per_user = session->config.max_gpus_per_user};
}

void session_use_records(Session *session, const Lease *const *leases, size_t count)
{
    snapshot_from_records(session->readings, leases, count);
    session->inventory = 0;
    store_locate(&session->store, session->snapshot, true);
}

void session_set_environment(Session *session, const Environment *environment)
{
    session->environment = *environment;
    session->numbered = false;
}

void session_set_numbering(Session *session, const GpuList *unmasked)
{
    session->cuda_order = *unmasked;
    session->numbered = true;
}

void session_set_timeout(Session *session, Timeout timeout)
{
    session->driver.timeout = timeout;
}
