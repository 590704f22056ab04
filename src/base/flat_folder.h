/* A folder of gpuset's own making, with no folders in it. */
#pragma once

void remove_flat_folder(const char *path);
