/* Changing the process's environment while the library's other threads may be in getenv. */
#pragma once

#include "base/variables.h"

/* As variables_apply, but frees no array that getenv may be reading. One thread at a time. */
bool own_environment_apply(const Variables *variables, Error *error);
