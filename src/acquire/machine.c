#include "acquire/machine.h"
#include "acquire/occupants.h"
#include "base/hash.h"
#include "base/units.h"
#include "plan/names.h"

#include <stdlib.h>

bool machine_open(Machine *machine, void (*on_slow_driver)(void), Error *error)
{
    *machine = (Machine){.snapshot = calloc(1, sizeof(Snapshot))};
    if (!machine->snapshot)
        return fail_no_memory(error);
    if (!config_read(&machine->config, error))
        return false;
    identity_read(&machine->identity);
    surroundings_read(&machine->surroundings);
    machine->driver.deadline = (Deadline){machine->config.driver_timeout, on_slow_driver};
    machine->store = (Store){.path = machine->config.state_dir, .self = &machine->identity};
    return true;
}

void machine_close(Machine *machine)
{
    driver_close(&machine->driver);
    store_close(&machine->store);
    free(machine->snapshot);
    machine->snapshot = NULL;
}

static uint64_t inventory_of(const Snapshot *snapshot)
{
    uint64_t hash = HASH_START;
    for (const Gpu *gpu = snapshot->gpus; gpu < snapshot->gpus + snapshot->gpu_count; gpu++)
        hash = hash_text(hash_bytes(hash, &gpu->health, sizeof gpu->health), gpu->uuid);
    return hash;
}

bool machine_collect_driver(Machine *machine, Error *error)
{
    if (!driver_collect(&machine->driver, machine->snapshot, error))
        return false;
    uint64_t inventory = inventory_of(machine->snapshot);
    if (inventory != machine->inventory) {
        machine->inventory = inventory;
        machine->numbered = false;
        store_locate(&machine->store, machine->snapshot, true);
    }
    return true;
}

bool machine_read_driver(Machine *machine, GpuSet gpus, unsigned extras, Error *error)
{
    return driver_ask(&machine->driver, gpus, extras, error) &&
           machine_collect_driver(machine, error);
}

bool machine_read_leases(Machine *machine, ScanDepth depth, Error *error)
{
    for (int i = 0; i < machine->snapshot->process_count; i++)
        machine->snapshot->processes[i].lease = NULL;
    if (!store_scan(&machine->store, depth, error))
        return false;
    store_locate(&machine->store, machine->snapshot, false);
    return true;
}

bool machine_survey(Machine *machine, unsigned extras, Error *error)
{
    if (!machine_read_driver(machine, EVERY_GPU, extras, error) ||
        !machine_read_leases(machine, SCAN_ALL, error))
        return false;
    occupants_identify(machine, LOOK_CLOSELY);
    return true;
}

/* CUDA may number a card that NVML cannot identify. If there is only one such, it must be that. */
static int only_nameless_gpu(const Machine *machine)
{
    GpuSet nameless = 0;
    for (int gpu = 0; gpu < machine->snapshot->gpu_count; gpu++)
        if (!machine->snapshot->gpus[gpu].uuid[0] &&
            machine->snapshot->gpus[gpu].health != HEALTH_DENIED)
            nameless |= gpu_bit(gpu);
    nameless &= ~list_to_set(&machine->cuda_order);
    return gpus_count(nameless) == 1 ? gpus_next(nameless, 0) : UNKNOWN;
}

static bool ask_cuda_order(Machine *machine, const char *order, Error *error)
{
    CudaDevices *devices = malloc(sizeof *devices);
    if (!devices)
        return fail_no_memory(error);
    bool known =
        driver_ask_cuda(&machine->driver.deadline, &(CudaQuestion){.order = order}, devices, error);
    machine->cuda_order.count = 0;
    for (int i = 0; known && i < devices->count; i++) {
        int gpu = cuda_device_gpu(&devices->devices[i], machine->snapshot);
        if (gpu == UNKNOWN)
            gpu = only_nameless_gpu(machine);
        if (gpu == UNKNOWN)
            known =
                fail(error, ERROR_DRIVER,
                     "CUDA's device %d is none that nvidia-smi can identify; name GPUs by UUID", i);
        else
            list_add(&machine->cuda_order, gpu);
    }
    free(devices);
    return known;
}

bool machine_number(Machine *machine, Error *error)
{
    if (machine->numbered)
        return true;
    const Snapshot *snapshot = machine->snapshot;
    const char *order = machine->surroundings.order;
    bool by_bus = (order && same(order, "PCI_BUS_ID")) || !snapshot_is_mixed(snapshot);
    if (by_bus && snapshot_is_plain(snapshot) && !machine->surroundings.private_mps)
        machine->cuda_order = list_from_set(snapshot_all(snapshot));
    else if (!ask_cuda_order(machine, order_is_valid(order) ? order : NULL, error))
        return false;
    machine->numbered = true;
    return true;
}

bool machine_read_mask(Machine *machine, bool whole_view, MaskReading *reading, Error *error)
{
    const Surroundings *surroundings = &machine->surroundings;
    const char *mask = surroundings->mask;
    bool has_numbers = mask ? *mask && !mask_is_by_uuid(mask) : whole_view;
    if (has_numbers && order_is_valid(surroundings->order) && !machine_number(machine, error)) {
        error_set(error, error->kind, "cannot tell how CUDA numbers these GPUs: %s",
                  error->message);
        return false;
    }
    *reading = mask_read(mask, surroundings->order, machine->snapshot, &machine->cuda_order);
    return true;
}

bool machine_find_gpus(Machine *machine, const char *what, const char *list, GpuList *gpus,
                       Error *error)
{
    MaskReading reading = {0};
    *gpus = list_from_set(snapshot_all(machine->snapshot));
    return !list ||
           ((!names_need_cuda(list) || machine_read_mask(machine, true, &reading, error)) &&
            names_resolve(what, list, machine->snapshot, &reading.gpus, gpus, error));
}

World machine_world(const Machine *machine)
{
    return (World){.snapshot = machine->snapshot,
                   .leases = (const Lease *const *)machine->store.live,
                   .lease_count = machine->store.live_count,
                   .now = clock_now(),
                   .excluded = names_find(machine->config.exclude, machine->snapshot),
                   .patience = machine->config.patience,
                   .idle_memory = machine->config.idle_memory,
                   .max_gpus_per_user = machine->config.max_gpus_per_user};
}
