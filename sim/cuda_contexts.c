/* Simulated CUDA: primary contexts and memory. Memory is only counted, and no kernel can run. */
#include "contexts.h"
#include "cuda.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    int device;
    int users;
    int context;
    Unit unit;
    int64_t parked_bytes;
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
    checkpoint_serve();
    call_begin();
    pthread_mutex_lock(&lock);
    primary->unit = unit;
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
    call_end();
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
    call_begin();
    pthread_mutex_lock(&lock);
    if (!primaries[device].users)
        status = CU_ERROR_INVALID_CONTEXT;
    else if (--primaries[device].users == 0)
        context_destroy(primaries[device].context);
    pthread_mutex_unlock(&lock);
    call_end();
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

/* The limit that a client of an MPS daemon has on this device. */
static int64_t cap_of(int device)
{
    const char *limits = getenv("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"),
               *pipes = getenv("CUDA_MPS_PIPE_DIRECTORY");
    char path[PATH_MAX], *size;
    snprintf(path, sizeof path, "%s/control", pipes ? pipes : "/tmp/nvidia-mps");
    int64_t cap;
    Error ignored;
    for (char entry[64];
         limits && access(path, F_OK) == 0 && text_next_entry(&limits, entry, sizeof entry);)
        if (strtol(entry, &size, 10) == device && *size == '=' &&
            parse_size("", size + 1, &cap, &ignored))
            return cap;
    return INT64_MAX;
}

static int grow(int64_t bytes)
{
    call_begin();
    int status = bytes > 0 && context_size(current->context) + bytes > cap_of(current->device)
                     ? CU_ERROR_OUT_OF_MEMORY
                     : context_grow(sim_machine(), current->context, bytes);
    call_end();
    return status;
}

/* An address is just the size of its block. */
int cuMemAlloc_v2(unsigned long long *address, size_t bytes)
{
    int device, status = cuCtxGetDevice(&device);
    if (status != CU_SUCCESS || bytes == 0 || bytes > (size_t)GIB * GIB)
        return status ? status : CU_ERROR_INVALID_VALUE;
    *address = bytes;
    return grow((int64_t)bytes);
}

int cuMemFree_v2(unsigned long long address)
{
    int device, status = cuCtxGetDevice(&device);
    return status ? status : grow(-(int64_t)address);
}

int cuModuleLoadData(void)
{
    return CU_ERROR_NOT_SUPPORTED;
}

int64_t primaries_size(void)
{
    int64_t size = 0;
    for (const Primary *at = primaries; at < primaries + SIM_CARDS; at++)
        size += !at->users ? 0 : at->parked_bytes ? at->parked_bytes : context_size(at->context);
    return size;
}

void primaries_move_out(void)
{
    for (Primary *at = primaries; at < primaries + SIM_CARDS; at++)
        if (at->users) {
            at->parked_bytes = context_size(at->context);
            context_destroy(at->context);
        }
}

int primaries_move_in(void)
{
    for (Primary *at = primaries; at < primaries + SIM_CARDS; at++) {
        int status =
            !at->users
                ? CU_SUCCESS
                : context_create(
                      sim_machine(), at->unit,
                      (Tenant){.kind = KIND_COMPUTE, .bytes = at->parked_bytes, .use = UNKNOWN},
                      &at->context);
        if (status != CU_SUCCESS)
            return status;
        at->parked_bytes = 0;
    }
    return CU_SUCCESS;
}
