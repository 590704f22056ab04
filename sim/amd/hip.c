#include "hip.h"
#include "base/files.h"
#include "base/units.h"
#include "kernel.h"
#include "vendor/amd/kernel_files.h"
#include "vendor/amd/mask.h"
#include "vendor/amd/readings.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define BARE_CONTEXT (150 * MIB)

static Snapshot snapshot;
static int memory = -1;

static bool start(GpuList *visible, Error *error)
{
    static AmdState state;
    if (!amd_open(&state, &(HangWatch){0}, &snapshot, error))
        return false;
    RuntimeSettings settings = amd_read_settings(NULL);
    *visible = settings.is_gated ? (GpuList){0} : amd_read_mask(&settings, &snapshot, NULL).gpus;
    return visible->count || fail(error, ERROR_DRIVER, "hipInit failed with error 100 (no device)");
}

static void print_device(int at)
{
    const Gpu *gpu = &snapshot.gpus[at];
    printf("%s %s %s\n", gpu->uuid, gpu->pci_bus_id + 4, gpu->name);
}

bool sim_hip_list(Error *error)
{
    GpuList visible;
    if (!start(&visible, error))
        return false;
    for (int i = 0; i < visible.count; i++)
        print_device(visible.at[i]);
    return true;
}

/* The real HIP maps every card that it may open, whatever its mask. */
static void map_devices(void)
{
    char name[32], path[PATH_MAX];
    for (int gpu = 0; gpu < snapshot.gpu_count; gpu++) {
        snprintf(name, sizeof name, RENDER_DEVICE, snapshot.gpus[gpu].minor);
        system_path(path, sizeof path, name);
        int fd = open(path, O_RDWR | O_CLOEXEC);
        (void)mmap(NULL, 4096, PROT_NONE, MAP_SHARED, fd, 0);
        close_fd(&fd);
    }
}

/* Unlike CUDA's, the memory does not go to a forked child. */
static void leave_memory(void)
{
    close_fd(&memory);
}

bool sim_hip_use(int device, int64_t bytes, Error *error)
{
    GpuList visible;
    if (!start(&visible, error))
        return false;
    if (device >= visible.count)
        return fail(error, ERROR_DRIVER, "hipSetDevice failed with error 101 (invalid device)");
    map_devices();
    memory = sim_kernel_take((MemoryOrder){visible.at[device], BARE_CONTEXT + bytes});
    if (memory < 0)
        return fail(error, ERROR_DRIVER, "hipMalloc failed with error 2 (out of memory)");
    pthread_atfork(NULL, NULL, leave_memory);
    print_device(visible.at[device]);
    return true;
}
