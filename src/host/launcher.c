#include "host/launcher.h"
#include "model/units.h"

#include <stdlib.h>

enum { MOST_RANKS = 1 << 20 };

/* Innermost first: a launcher's ranks inherit the variables of those around it. */
static const struct {
    const char *name, *rank, *size;
} launchers[] = {
    {"torchrun", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"Open MPI", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"MVAPICH", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
    {"MPICH or Intel MPI", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"PALS", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"},
    {"PALS", "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE"},
};

bool launcher_read(Launcher *launcher, Error *error)
{
    *launcher = (Launcher){.size = UNKNOWN};
    for (size_t i = 0; i < LENGTH(launchers); i++) {
        const char *rank = getenv(launchers[i].rank), *size = getenv(launchers[i].size);
        if (!rank || !size)
            continue;
        launcher->name = launchers[i].name;
        return parse_count(launchers[i].rank, rank, 0, MOST_RANKS, &launcher->rank, error) &&
               parse_count(launchers[i].size, size, 1, MOST_RANKS, &launcher->size, error);
    }
    return true;
}
