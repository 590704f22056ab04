/* Sets and ordered lists of GPUs, by position in one Snapshot. */
#pragma once

#include "base/base.h"

enum { MAX_GPUS = 128 }; /* cards and instances together */

__extension__ typedef unsigned __int128 GpuSet;

#define EVERY_GPU (~(GpuSet)0)

typedef struct {
    int count;
    uint8_t at[MAX_GPUS];
} GpuList;

static inline GpuSet gpu_bit(int gpu)
{
    return (GpuSet)1 << (gpu & (MAX_GPUS - 1));
}

static inline bool gpus_have(GpuSet set, int gpu)
{
    return (set & gpu_bit(gpu)) != 0;
}

static inline int gpus_count(GpuSet set)
{
    return __builtin_popcountll((uint64_t)set) + __builtin_popcountll((uint64_t)(set >> 64));
}

/* The first member from `start` on, or MAX_GPUS. */
static inline int gpus_next(GpuSet set, int start)
{
    if (start >= MAX_GPUS || !(set >>= start))
        return MAX_GPUS;
    return start + ((uint64_t)set ? __builtin_ctzll((uint64_t)set)
                                  : 64 + __builtin_ctzll((uint64_t)(set >> 64)));
}

// NOLINTBEGIN(bugprone-macro-parentheses): `gpu` is declared here
#define FOR_EACH_GPU(gpu, set)                                                                     \
    for (int gpu = gpus_next(set, 0); gpu < MAX_GPUS; gpu = gpus_next(set, gpu + 1))
// NOLINTEND(bugprone-macro-parentheses)

static inline void list_add(GpuList *list, int gpu)
{
    list->at[list->count++] = (uint8_t)gpu;
}

static inline GpuSet list_to_set(const GpuList *list)
{
    GpuSet set = 0;
    for (int i = 0; i < list->count; i++)
        set |= gpu_bit(list->at[i]);
    return set;
}

static inline GpuList list_from_set(GpuSet set)
{
    GpuList list = {0};
    FOR_EACH_GPU (gpu, set)
        list_add(&list, gpu);
    return list;
}

/* Where `gpu` stands in the list, or UNKNOWN. */
static inline int list_find(const GpuList *list, int gpu)
{
    for (int i = 0; i < list->count; i++)
        if (list->at[i] == gpu)
            return i;
    return UNKNOWN;
}
