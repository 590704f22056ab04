/* What any launcher must do: start NVML, look at each card once, and exec. */
#include "vendor/nvidia/nvml.h"

#include <unistd.h>

static bool load(Nvml *table)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library)
        return false;
    NVML_FUNCTIONS(SYMBOL_LOAD)
    return true;
}

static bool look(void)
{
    Nvml nvml;
    unsigned count = 0;
    if (!load(&nvml))
        return false;
    if (nvml.nvmlInit_v2() || nvml.nvmlDeviceGetCount_v2(&count))
        return false;
    for (unsigned index = 0; index < count; index++) {
        NvmlDevice device;
        char uuid[UUID_SIZE];
        NvmlMemoryV2 memory = {.version = NV_MEMORY_V2};
        NvmlProcessV2 processes[64];
        unsigned listed = LENGTH(processes), mode;
        if (nvml.nvmlDeviceGetHandleByIndex_v2(index, &device) ||
            nvml.nvmlDeviceGetUUID(device, uuid, sizeof uuid) ||
            nvml.nvmlDeviceGetMemoryInfo_v2(device, &memory) ||
            nvml.nvmlDeviceGetComputeRunningProcesses_v2(device, &listed, processes) ||
            nvml.nvmlDeviceGetComputeMode(device, &mode))
            return false;
    }
    return true;
}

int main(void)
{
    if (look())
        execlp("true", "true", (char *)NULL);
    return 1;
}
