/* What HIP does for gpuset-sim-job. It reads masks with gpuset's own code, so it is no judge of
 * that; the tests ask the real HIP. */
#pragma once

#include "base/error.h"

bool sim_hip_list(Error *error);
/* Takes memory on HIP's device, and prints its card. */
bool sim_hip_use(int device, int64_t bytes, Error *error);
