#include "driver/driver.h"
#include "driver/cuda.h"
#include "driver/nvml.h"

#include <stdlib.h>

typedef struct {
    GpuSet gpus;
    unsigned extras;
    bool opened;
    Nvml nvml; /* its pointers mean something in the helper only */
    Snapshot snapshot;
} NvmlExchange;

typedef struct {
    CudaQuestion question;
    CudaDevices devices;
} CudaExchange;

static bool answer_nvml(void *shared, Error *error)
{
    NvmlExchange *exchange = shared;
    Snapshot *snapshot = &exchange->snapshot;
    if (!exchange->opened) {
        if (!nvml_open(&exchange->nvml, snapshot, error))
            return false;
        exchange->opened = true;
        exchange->gpus = EVERY_GPU;
    }
    if (exchange->extras & READ_LINKS && !snapshot->has_links)
        nvml_read_links(&exchange->nvml, snapshot);
    if (exchange->extras & (READ_UTILIZATION | READ_SENSORS))
        nvml_read_sensors(&exchange->nvml, snapshot, exchange->gpus,
                          !(exchange->extras & READ_SENSORS));
    nvml_read_use(&exchange->nvml, snapshot, exchange->gpus);
    return true;
}

static bool ask_nvml(Driver *driver, GpuSet gpus, unsigned extras)
{
    NvmlExchange *exchange = driver->helper.shared;
    exchange->gpus = gpus;
    exchange->extras = extras;
    return helper_ask(&driver->helper);
}

bool driver_ask(Driver *driver, GpuSet gpus, unsigned extras, Error *error)
{
    if (driver_is_warm(driver) && ask_nvml(driver, gpus, extras))
        return true;
    /* A helper that was killed while idle, as before a GPU's reset, must not end a long wait. */
    driver_close(driver);
    if (!helper_start(&driver->helper, sizeof(NvmlExchange), answer_nvml, error))
        return false;
    ask_nvml(driver, gpus, extras);
    return true;
}

bool driver_collect(Driver *driver, Snapshot *snapshot, Error *error)
{
    if (!helper_await(&driver->helper, &driver->timeout, error)) {
        driver_close(driver);
        return false;
    }
    snapshot_copy(snapshot, &((NvmlExchange *)driver->helper.shared)->snapshot);
    return true;
}

bool driver_is_warm(const Driver *driver)
{
    return driver->helper.pid != 0;
}

void driver_close(Driver *driver)
{
    helper_stop(&driver->helper);
}

static void put_variable(const char *name, const char *value)
{
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

static bool answer_cuda(void *shared, Error *error)
{
    CudaExchange *exchange = shared;
    Cuda cuda;
    put_variable("CUDA_VISIBLE_DEVICES", exchange->question.mask);
    put_variable("CUDA_DEVICE_ORDER", exchange->question.order);
    return cuda_load(&cuda, error) && cuda_check_init(cuda.cuInit(0), error) &&
           cuda_list(&cuda, exchange->question.properties, &exchange->devices, error);
}

bool driver_ask_cuda(const Timeout *timeout, const CudaQuestion *question, CudaDevices *devices,
                     Error *error)
{
    Helper helper;
    if (!helper_start(&helper, sizeof(CudaExchange), answer_cuda, error))
        return false;
    CudaExchange *exchange = helper.shared;
    exchange->question = *question; /* its strings were there before the fork */
    bool answered = helper_call(&helper, timeout, error);
    if (answered) {
        devices->count = exchange->devices.count;
        memcpy(devices->devices, exchange->devices.devices,
               sizeof(CudaDevice) * (size_t)devices->count);
    }
    helper_stop(&helper);
    return answered;
}
