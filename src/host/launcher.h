/* The MPI launcher, if any, that started this process. */
#pragma once

#include "model/error.h"

typedef struct {
    const char *name; /* NULL outside any launcher */
    int rank;         /* among the ranks on this node */
    int size;         /* the ranks on this node, or UNKNOWN */
} Launcher;

bool launcher_read(Launcher *launcher, Error *error);
