/* The least that any launcher must do: start NVML, look at each card once, and exec.
 * With an argument, the least for one that can abandon a hung driver and never leases a MIG card
 * whole: it also asks for the MIG mode, and all in a child. */
#include "driver/nvml.h"

#include <sys/wait.h>
#include <unistd.h>

static bool load(Nvml *table)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library)
        return false;
    NVML_FUNCTIONS(SYMBOL_LOAD)
    return true;
}

static bool look(bool for_mig)
{
    Nvml nvml;
    unsigned count = 0;
    if (!load(&nvml) || nvml.nvmlInit_v2() || nvml.nvmlDeviceGetCount_v2(&count))
        return false;
    for (unsigned index = 0; index < count; index++) {
        NvmlDevice device;
        char uuid[UUID_SIZE];
        NvmlMemoryV2 memory = {.version = NV_MEMORY_V2};
        NvmlProcessV2 processes[64];
        unsigned listed = LENGTH(processes), mode, pending;
        if (nvml.nvmlDeviceGetHandleByIndex_v2(index, &device) ||
            nvml.nvmlDeviceGetUUID(device, uuid, sizeof uuid) ||
            nvml.nvmlDeviceGetMemoryInfo_v2(device, &memory) ||
            nvml.nvmlDeviceGetComputeRunningProcesses_v2(device, &listed, processes) ||
            nvml.nvmlDeviceGetComputeMode(device, &mode))
            return false;
        if (for_mig)
            nvml.nvmlDeviceGetMigMode(device, &mode, &pending);
    }
    return true;
}

static bool look_from_child(void)
{
    int status = 1;
    if (fork() == 0)
        _exit(!look(true));
    wait(&status);
    return status == 0;
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1 ? look_from_child() : look(false))
        execlp("true", "true", (char *)NULL);
    return 1;
}
