/* Denying a few files with Landlock. */
#pragma once

#include <stdbool.h>

/* For this process and all that it starts. `folder` is a real path, and `names` are separated by
 * commas. False with errno. */
bool landlock_deny(const char *folder, const char *names);
