/* A folder of gpuset's own making, with no folders in it. */
#pragma once

#include "base/base.h"

void remove_flat_folder(const char *path);

/* Removes the files of an open folder that were last written longer ago than `age`. */
void remove_old_files(int folder, int64_t age);
