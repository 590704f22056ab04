/* `gpuset-sim capture`. */
#pragma once

#include "base/error.h"

/* Prints the machine that this runs on as a machine file, with no user's name or command in it. */
bool sim_capture(Error *error);
