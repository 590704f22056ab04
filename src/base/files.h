/* Descriptors and small files. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

/* Reads the start of a file as a string, in one call. Returns its length, or -1 with errno. */
ssize_t read_small_file(const char *path, char *buffer, size_t size);

/* A path of /sys or /proc/driver, under GPUSET_SYSROOT if that is set. */
void system_path(char *buffer, size_t size, const char *path);

bool write_all(int fd, const void *data, size_t size);

/* Closes an open descriptor and marks it -1. Keeps errno. */
void close_fd(int *fd);

/* For a new helper process: each takes every descriptor above stderr but `keep`. */
void for_each_descriptor(int keep, void (*visit)(int fd));
void close_others(int keep);
