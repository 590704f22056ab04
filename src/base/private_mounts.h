/* Mounts that only this process and its descendants see, without privileges. */
#pragma once

#include "base/base.h"

/* False with errno. There is no way back, so try first. */
bool private_mounts_begin(void);

/* Begins, and calls `change`, in a child: Ubuntu lets a process into a user namespace and then
 * denies it everything there. Returns 0 or an errno. */
int private_mounts_try(bool (*change)(const void *context), const void *context);
