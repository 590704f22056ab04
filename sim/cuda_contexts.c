/* Simulated CUDA: primary contexts and memory. Memory is only counted, and no kernel can run. */
#include "contexts.h"
#include "cuda.h"

#include <pthread.h>

typedef struct {
    int device;
    int users;
    int context;
} Primary;

static Primary primaries[SIM_CARDS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local Primary *current;

int cuDevicePrimaryCtxRetain(Primary **context, int device)
{
    Unit unit;
    int status = cuda_find(device, &unit);
    if (status != CU_SUCCESS)
        return status;
    Primary *primary = &primaries[device];
    pthread_mutex_lock(&lock);
    if (!primary->users) {
        sim_spend(sim_machine(), 130000);
        status =
            context_create(sim_machine(), unit,
                           (Tenant){.kind = KIND_COMPUTE, .bytes = BARE_CONTEXT, .use = UNKNOWN},
                           &primary->context);
    }
    primary->device = device;
    primary->users += status == CU_SUCCESS;
    pthread_mutex_unlock(&lock);
    if (status == CU_SUCCESS)
        *context = primary;
    return status;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    Unit unit;
    int status = cuda_find(device, &unit);
    if (status != CU_SUCCESS)
        return status;
    pthread_mutex_lock(&lock);
    if (!primaries[device].users)
        status = CU_ERROR_INVALID_CONTEXT;
    else if (--primaries[device].users == 0)
        context_destroy(primaries[device].context);
    pthread_mutex_unlock(&lock);
    return status;
}

int cuDevicePrimaryCtxRelease(int device)
{
    return cuDevicePrimaryCtxRelease_v2(device);
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    Unit unit;
    int status = cuda_find(device, &unit);
    *flags = 0;
    *active = status == CU_SUCCESS && primaries[device].users > 0;
    return status;
}

int cuCtxSetCurrent(Primary *context)
{
    Unit unit;
    current = context;
    return cuda_find(0, &unit);
}

int cuCtxGetCurrent(Primary **context)
{
    Unit unit;
    *context = current;
    return cuda_find(0, &unit);
}

int cuCtxGetDevice(int *device)
{
    Unit unit;
    int status = cuda_find(0, &unit);
    if (status != CU_SUCCESS || !current || !current->users)
        return status ? status : CU_ERROR_INVALID_CONTEXT;
    *device = current->device;
    return CU_SUCCESS;
}

/* An address is just the size of its block. */
int cuMemAlloc_v2(unsigned long long *address, size_t bytes)
{
    int device, status = cuCtxGetDevice(&device);
    if (status != CU_SUCCESS || bytes == 0 || bytes > (size_t)GIB * GIB)
        return status ? status : CU_ERROR_INVALID_VALUE;
    *address = bytes;
    return context_grow(sim_machine(), current->context, (int64_t)bytes);
}

int cuMemFree_v2(unsigned long long address)
{
    int device, status = cuCtxGetDevice(&device);
    return status ? status : context_grow(sim_machine(), current->context, -(int64_t)address);
}

int cuModuleLoadData(void)
{
    return CU_ERROR_NOT_SUPPORTED;
}
