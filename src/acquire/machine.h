/* Observing: the driver, the state folder and /proc, gathered into a World. */
#pragma once

#include "driver/driver.h"
#include "host/config.h"
#include "host/surroundings.h"
#include "lease/store.h"
#include "plan/mask.h"
#include "plan/world.h"

/* It points into itself, so it must stay where it was opened. */
typedef struct {
    Config config;
    Identity identity;
    Surroundings surroundings;
    Driver driver;
    Store store;
    Snapshot *snapshot; /* empty until the driver is read */
    uint64_t inventory; /* changes when the snapshot's GPUs do */
    bool numbered;
    GpuList cuda_order; /* CUDA's devices with no mask, once `numbered` */
} Machine;

/* Reads the configuration and the environment, and nothing that can hang. Close it either way. */
bool machine_open(Machine *machine, void (*on_slow_driver)(void), Error *error);
void machine_close(Machine *machine);

/* `extras` are the READ_ flags of driver.h. */
bool machine_read_driver(Machine *machine, GpuSet gpus, unsigned extras, Error *error);

/* The second half of that, for a caller that used driver_ask. */
bool machine_collect_driver(Machine *machine, Error *error);

/* Ends the life of every Lease pointer taken from the machine before. */
bool machine_read_leases(Machine *machine, ScanDepth depth, Error *error);

/* Everything, for a command that shows the machine once: occupants are identified closely. */
bool machine_survey(Machine *machine, unsigned extras, Error *error);

/* Learns `cuda_order`. Starts CUDA in a helper only where the order cannot be deduced. */
bool machine_number(Machine *machine, Error *error);

/* The inherited mask. Without `whole_view`, an unset mask is not spelt out, which saves asking. */
bool machine_read_mask(Machine *machine, bool whole_view, MaskReading *reading, Error *error);

/* The GPUs of a user's list; all of them for NULL. */
bool machine_find_gpus(Machine *machine, const char *what, const char *list, GpuList *gpus,
                       Error *error);

World machine_world(const Machine *machine);
