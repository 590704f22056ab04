/* The folder of one running simulation: its machine, contexts, leases, and /dev and /sys. */
#pragma once

#include "machine.h"

/* Makes it, and points GPUSET_SIM at it. */
bool sim_folder_make(const char *machine_file, SimMachine *machine, Error *error);
void sim_folder_remove(void);
