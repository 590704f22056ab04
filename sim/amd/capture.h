#pragma once

#include "base/error.h"

/* Prints the kernel's files on AMD's cards as a machine file. */
bool sim_capture_amd(Error *error);
