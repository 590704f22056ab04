/* What a vendor's runtime tells of a device: the facts that `gpuset info` prints. */
#pragma once

#include "model/snapshot.h"

typedef enum {
    PROPERTY_CAPABILITY_MAJOR,
    PROPERTY_CAPABILITY_MINOR,
    PROPERTY_MULTIPROCESSORS,
    PROPERTY_CLOCK_KHZ,
    PROPERTY_MEMORY_CLOCK_KHZ,
    PROPERTY_MEMORY_BUS_BITS,
    PROPERTY_L2_CACHE,
    PROPERTY_CONSTANT_MEMORY,
    PROPERTY_SHARED_PER_BLOCK,
    PROPERTY_SHARED_PER_BLOCK_OPTIN,
    PROPERTY_SHARED_PER_MULTIPROCESSOR,
    PROPERTY_REGISTERS_PER_BLOCK,
    PROPERTY_REGISTERS_PER_MULTIPROCESSOR,
    PROPERTY_WARP_SIZE,
    PROPERTY_THREADS_PER_MULTIPROCESSOR,
    PROPERTY_THREADS_PER_BLOCK,
    PROPERTY_BLOCK_X,
    PROPERTY_BLOCK_Y,
    PROPERTY_BLOCK_Z,
    PROPERTY_GRID_X,
    PROPERTY_GRID_Y,
    PROPERTY_GRID_Z,
    PROPERTY_TEXTURE_1D,
    PROPERTY_TEXTURE_2D_X,
    PROPERTY_TEXTURE_2D_Y,
    PROPERTY_TEXTURE_3D_X,
    PROPERTY_TEXTURE_3D_Y,
    PROPERTY_TEXTURE_3D_Z,
    PROPERTY_LAYERED_1D_X,
    PROPERTY_LAYERED_1D_LAYERS,
    PROPERTY_LAYERED_2D_X,
    PROPERTY_LAYERED_2D_Y,
    PROPERTY_LAYERED_2D_LAYERS,
    PROPERTY_PITCH,
    PROPERTY_TEXTURE_ALIGNMENT,
    PROPERTY_SURFACE_ALIGNMENT,
    PROPERTY_COPY_ENGINES,
    PROPERTY_CONCURRENT_KERNELS,
    PROPERTY_KERNEL_TIME_LIMIT,
    PROPERTY_INTEGRATED,
    PROPERTY_MAPS_HOST_MEMORY,
    PROPERTY_ECC,
    PROPERTY_UNIFIED_ADDRESSING,
    PROPERTY_MANAGED_MEMORY,
    PROPERTY_PREEMPTION,
    PROPERTY_COOPERATIVE_LAUNCH,
    PROPERTY_COOPERATIVE_MULTI_DEVICE,
    PROPERTY_COUNT,
} Property;

typedef struct {
    char uuid[UUID_SIZE]; /* without "GPU-" or "MIG-" */
    int64_t memory;
    int64_t values[PROPERTY_COUNT];
    GpuSet peers; /* the devices, by the runtime's number, whose memory this one can reach */
} RuntimeDevice;

typedef struct {
    int count;
    RuntimeDevice devices[MAX_GPUS]; /* in the runtime's order */
} RuntimeDevices;

/* The snapshot's GPU that a device is, or UNKNOWN. */
int runtime_device_gpu(const RuntimeDevice *device, const Snapshot *snapshot);

typedef struct {
    const char *mask;  /* NULL for none */
    const char *order; /* NULL for the default */
    bool properties;
} RuntimeQuestion;
