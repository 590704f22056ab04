/* What the rest of gpuset knows of the driver: ask, and get a snapshot by a deadline. */
#pragma once

#include "driver/helper.h"
#include "model/properties.h"

enum {
    READ_UTILIZATION = 1,
    READ_SENSORS = 2, /* utilization, temperature, power, persistence, CUDA's version */
    READ_LINKS = 4,
};

/* Zero it and set the deadline. It starts at its first read, and stays warm until closed. */
typedef struct {
    Timeout timeout;
    Helper helper;
} Driver;

/* Reads `gpus` anew, with the READ_ extras; a cold driver reads all. Between the two calls,
 * helper.socket turns readable when the answer is there. A failure closes the driver. */
bool driver_ask(Driver *driver, GpuSet gpus, unsigned extras, Error *error);
bool driver_collect(Driver *driver, Snapshot *snapshot, Error *error);

bool driver_is_warm(const Driver *driver);
void driver_close(Driver *driver);

typedef struct {
    const char *mask;  /* NULL for none */
    const char *order; /* NULL for the default */
    bool properties;
} CudaQuestion;

/* What a new CUDA program would see with this mask and order. */
bool driver_ask_cuda(const Timeout *timeout, const CudaQuestion *question, CudaDevices *devices,
                     Error *error);
