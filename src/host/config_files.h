/* Which files the configuration is made of. */
#pragma once

#include "base/base.h"

const char *config_main_file(void);
/* That one, then its drop-ins in their order. */
void config_for_each_file(void (*visit)(const char *path, void *context), void *context);

/* Changes when any of the files does. */
uint64_t config_signature(void);
