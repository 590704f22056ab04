/* What a batch keeps of its Slurm arrays, in its folder: the list that each one's tasks read, and
 * their IDs, by which a later run finds those that outlived this one. */
#pragma once

#include "batch/slurm.h"

#include <stdio.h>

enum { MOST_ARRAYS = 64 };

/* A new list, with its path in PATH_MAX bytes; or NULL. */
FILE *array_folder_new_list(const char *logs, char *path, Error *error);

void array_folder_note(const char *logs, const char *id);
void array_folder_forget(const char *logs, const char *id);

/* The arrays that were noted and not forgotten. Returns how many. */
int array_folder_read(const char *logs, char ids[MOST_ARRAYS][ARRAY_ID_SIZE]);

/* Fails if Slurm still has any of them. */
bool array_folder_is_idle(const char *logs, Error *error);

void array_folder_remove(const char *logs);
