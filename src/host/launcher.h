/* The MPI launcher, if any, that started this process. */
#pragma once

#include "base/error.h"
#include "host/process.h"

typedef struct {
    const char *name;  /* NULL outside any launcher */
    int rank;          /* among the ranks on this node */
    int size;          /* the ranks on this node, or UNKNOWN */
    bool alone;        /* the only task of a Slurm step, such as an interactive shell */
    bool splits_gpus;  /* it may have given each rank a mask of its own */
    int gpus_per_rank; /* as it was asked for; or 0 */
    int gpus_on_node;  /* for all of the ranks; with `splits_gpus` only, and may be UNKNOWN */
    const struct LauncherKind *kind;
} Launcher;

bool launcher_read(Launcher *launcher, Error *error);

/* The process that started this node's ranks, above any wrapper scripts. */
Process launcher_process(const Launcher *launcher);

/* Text that is the same for the ranks of one job on this node, and for no others. */
void launcher_add_job(Text *text, const Launcher *launcher);

/* The mask, in the variable `name`, that Slurm gave to mpirun's agent on this node. MPICH replaces
 * it in the ranks with that of the node where mpirun runs. */
bool launcher_node_mask(const Launcher *launcher, const char *name, char *mask, size_t size);
