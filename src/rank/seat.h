/* Numbers for the ranks that a launcher gave the same GPUs, in the order in which they ask. */
#pragma once

#include "host/launcher.h"

/* The lowest number that no other such rank has. This process and its job keep it until they end.
 */
int seat_take(const Launcher *launcher, const char *uuids);
