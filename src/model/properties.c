#include "model/properties.h"

int cuda_device_gpu(const CudaDevice *device, const Snapshot *snapshot)
{
    for (int gpu = 0; gpu < snapshot->gpu_count; gpu++)
        if (device->uuid[0] && ends_with(snapshot->gpus[gpu].uuid, device->uuid))
            return gpu;
    return UNKNOWN;
}

int cores_per_multiprocessor(int capability)
{
    static const struct {
        int first, last, cores;
    } generations[] = {{20, 20, 32},    {21, 21, 48},    {30, 37, 192},  {50, 53, 128},
                       {60, 60, 64},    {61, 62, 128},   {70, 80, 64},   {86, 90, 128},
                       {100, 103, 128}, {110, 110, 128}, {120, 121, 128}};
    for (size_t i = 0; i < LENGTH(generations); i++)
        if (capability >= generations[i].first && capability <= generations[i].last)
            return generations[i].cores;
    return UNKNOWN;
}
