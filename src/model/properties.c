#include "model/properties.h"

int runtime_device_gpu(const RuntimeDevice *device, const Snapshot *snapshot)
{
    for (int gpu = 0; gpu < snapshot->gpu_count; gpu++)
        if (device->uuid[0] && ends_with(snapshot->gpus[gpu].uuid, device->uuid))
            return gpu;
    return UNKNOWN;
}
