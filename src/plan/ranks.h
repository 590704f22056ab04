/* Which of a node's GPUs each MPI rank gets. GPUs are positions in the job's list here. */
#pragma once

#include "base/error.h"
#include "model/snapshot.h"

typedef enum { MAP_BLOCK, MAP_CYCLIC, MAP_CLOSEST, MAP_LIST } MapKind;
typedef enum { VISIBLE_OWN, VISIBLE_FIRST, VISIBLE_ALL } Visibility;

enum { LONGEST_MAP = 1024 };

typedef struct {
    MapKind kind;
    int per_rank;
    int gpu_count;   /* at least per_rank */
    int rank_count;  /* or UNKNOWN */
    GpuSet near;     /* for MAP_CLOSEST: the GPUs beside this rank's CPUs */
    int list_length; /* for MAP_LIST: per_rank entries a rank, from the start again at its end */
    uint8_t list[LONGEST_MAP];
} RankMap;

/* A written list, in which GPUs may repeat, as GPUs of the snapshot. `runtime_view` is as for
 * names_resolve. */
bool rank_list_read(const char *text, const Snapshot *snapshot, const GpuList *runtime_view,
                    RankMap *map, Error *error);

GpuList rank_own(const RankMap *map, int rank);
GpuList rank_visible(const RankMap *map, const GpuList *own, Visibility visibility);

/* The GPUs that get more than one rank. Where the count is unknown, as far as `rank` shows. */
GpuSet ranks_crowd(const RankMap *map, int rank);
