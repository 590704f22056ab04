/* Observing: the driver, the state folder and /proc, gathered into a PlanInput. */
#pragma once

#include "driver/driver.h"
#include "host/config.h"
#include "host/environment.h"
#include "lease/store.h"
#include "plan/input.h"
#include "plan/mask.h"

/* It points into itself, so it must stay where it was opened. */
typedef struct {
    Config config;
    Identity identity;
    Environment environment;
    Driver driver;
    Store store;
    Snapshot *snapshot; /* empty until the driver is read */
    uint64_t inventory; /* changes when the snapshot's GPUs do */
    bool numbered;
    GpuList cuda_order; /* CUDA's devices with no mask, once `numbered` */
} Session;

/* Reads the configuration and the environment, and nothing that can hang. Close it either way. */
bool session_open(Session *session, void (*on_slow_driver)(void), Error *error);
void session_close(Session *session);

/* `extras` are the READ_ flags of driver.h. */
bool session_read_driver(Session *session, GpuSet gpus, unsigned extras, Error *error);

/* The second half of that, for a caller that used driver_ask. */
bool session_collect_driver(Session *session, Error *error);

/* Ends the life of every Lease pointer taken from the machine before. */
bool session_read_leases(Session *session, ScanDepth depth, Error *error);

/* Everything, for a command that shows the machine once: GPU processes are identified closely. */
bool session_survey(Session *session, unsigned extras, Error *error);

/* Learns `cuda_order`. Starts CUDA in a helper only where the order cannot be deduced. */
bool session_number(Session *session, Error *error);

/* The inherited mask. Without `whole_view`, an unset mask is not spelt out, which saves asking. */
bool session_read_mask(Session *session, bool whole_view, MaskReading *reading, Error *error);

/* The GPUs of a user's list; all of them for NULL. */
bool session_find_gpus(Session *session, const char *what, const char *list, GpuList *gpus,
                       Error *error);

PlanInput session_input(const Session *session);
