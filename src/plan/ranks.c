#include "plan/ranks.h"
#include "model/gpu_name.h"
#include "plan/names.h"

bool rank_list_read(const char *text, const Snapshot *snapshot, const GpuList *runtime_view,
                    RankMap *map, Error *error)
{
    for (map->list_length = 0; text;) {
        GpuName name;
        GpuList gpus;
        if (!gpu_name_next("--map", &text, &name, error) ||
            !names_resolve("--map", name.text, snapshot, runtime_view, &gpus, error))
            return false;
        if (map->list_length + gpus.count > LONGEST_MAP)
            return fail(error, ERROR_USAGE,
                        "--map: the limit is %d entries; a shorter list repeats", LONGEST_MAP);
        memcpy(map->list + map->list_length, gpus.at, (size_t)gpus.count);
        map->list_length += gpus.count;
    }
    if (map->list_length % map->per_rank)
        return fail(error, ERROR_USAGE,
                    "--map: %d entries do not make sets of --per-rank %d; add or remove some",
                    map->list_length, map->per_rank);
    for (int rank = 0; rank < map->list_length / map->per_rank; rank++) {
        GpuList own = rank_own(map, rank);
        if (gpus_count(list_to_set(&own)) < own.count)
            return fail(error, ERROR_USAGE,
                        "--map: rank %d would get one GPU twice; name %d different ones", rank,
                        map->per_rank);
    }
    return true;
}

/* A slot is per_rank neighbouring GPUs. */
static int block_slot(const RankMap *map, int slots, int rank)
{
    return map->rank_count > slots ? (int)((int64_t)rank * slots / map->rank_count) : rank % slots;
}

static int closest_slot(const RankMap *map, int slots, int rank)
{
    GpuList near = {0};
    for (int slot = 0; slot < slots; slot++)
        if (gpus_have(map->near, slot * map->per_rank))
            list_add(&near, slot);
    if (near.count == 0 || near.count == slots)
        return block_slot(map, slots, rank);
    /* A launcher either fills one socket after another, or deals ranks out to them in turn, and a
     * rank cannot tell which. Skipping a slot once a period spreads a socket's ranks under both. */
    int sockets = slots / near.count, period = near.count;
    while (period % sockets)
        period += near.count;
    return near.at[(rank + rank / period) % near.count];
}

GpuList rank_own(const RankMap *map, int rank)
{
    bool listed = map->kind == MAP_LIST;
    int slots = (listed ? map->list_length : map->gpu_count) / map->per_rank;
    int slot = map->kind == MAP_BLOCK     ? block_slot(map, slots, rank)
               : map->kind == MAP_CLOSEST ? closest_slot(map, slots, rank)
                                          : rank % slots;
    GpuList own = {0};
    for (int at = slot * map->per_rank; own.count < map->per_rank; at++)
        list_add(&own, listed ? map->list[at] : at);
    return own;
}

GpuList rank_visible(const RankMap *map, const GpuList *own, Visibility visibility)
{
    GpuList visible = visibility == VISIBLE_ALL ? (GpuList){0} : *own;
    int first = visibility == VISIBLE_ALL ? 0 : own->at[0];
    for (int i = 0; visibility != VISIBLE_OWN && i < map->gpu_count; i++)
        if (list_find(&visible, (first + i) % map->gpu_count) == UNKNOWN)
            list_add(&visible, (first + i) % map->gpu_count);
    return visible;
}

GpuSet ranks_crowd(const RankMap *map, int rank)
{
    /* Every rank must come to the same answer, whatever its own CPUs. */
    RankMap common = *map;
    common.near = 0;
    GpuSet taken = 0, crowded = 0;
    for (int other = 0; other < larger(map->rank_count, rank + 1); other++) {
        GpuList own = rank_own(&common, other);
        crowded |= taken & list_to_set(&own);
        taken |= list_to_set(&own);
    }
    return crowded;
}
