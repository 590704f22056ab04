/* The state folder itself. */
#pragma once

#include "base/error.h"

/* Returns a descriptor, or -1. If there is no such folder, `error` stays untouched. */
int folder_open(const char *path, Error *error);
bool folder_make(const char *path, Error *error);
/* "cannot ACTION the state folder", with errno's cause and the way out. Returns false. */
bool folder_fail(const char *path, const char *action, Error *error);
