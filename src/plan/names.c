#include "plan/names.h"

#include <strings.h>

static bool uuid_starts_with(const char *uuid, const char *prefix)
{
    const char *end;
    if (strncasecmp(uuid, prefix, 4) != 0)
        return false;
    return same(uuid, prefix) || (uuid_match(uuid + 4, prefix + 4, &end) > 0 && !*end);
}

static bool is_named(const GpuName *name, const Gpu *gpu)
{
    bool is_card = gpu->instance == UNKNOWN;
    switch (name->kind) {
    case NAME_RANGE:
        return is_card && gpu->index >= name->first && gpu->index <= name->last;
    case NAME_INSTANCE:
        return gpu->index == name->first && gpu->instance == name->last;
    case NAME_UUID:
        return uuid_starts_with(gpu->uuid, name->text);
    case NAME_PCI:
        return is_card && gpu->pci_bus_id[0] && pci_compare(gpu->pci, name->pci) == 0;
    default:
        return false;
    }
}

static GpuSet matches(const GpuName *name, const Snapshot *snapshot)
{
    GpuSet found = 0;
    for (int gpu = 0; gpu < snapshot->gpu_count; gpu++)
        if (is_named(name, &snapshot->gpus[gpu]))
            found |= gpu_bit(gpu);
    return found;
}

static bool resolve_one(const char *what, const GpuName *name, const Snapshot *snapshot,
                        const GpuList *runtime_view, GpuSet *found, Error *error)
{
    if (name->kind == NAME_RUNTIME) {
        if (name->first >= runtime_view->count)
            return fail(error, ERROR_IMPOSSIBLE,
                        "%s: there is no %s, for %s sees %d GPU%s in this environment; see the "
                        "%s column of 'gpuset ls'",
                        what, name->text, snapshot->terms->runtime, runtime_view->count,
                        plural(runtime_view->count), snapshot->terms->runtime);
        *found = gpu_bit(runtime_view->at[name->first]);
        return true;
    }
    *found = matches(name, snapshot);
    int expected = name->kind == NAME_RANGE ? name->last - name->first + 1 : 1;
    if (gpus_count(*found) == expected)
        return true;
    char buffer[400];
    Text others = TEXT(buffer);
    if (gpus_count(*found) > expected) {
        text_add_gpus(&others, snapshot, *found);
        return fail(error, ERROR_IMPOSSIBLE,
                    "%s: '%s' is ambiguous, as it matches %s; give more of the UUID (see 'gpuset "
                    "ls -o label,uuid')",
                    what, name->text, buffer);
    }
    text_add_gpus(&others, snapshot, snapshot_all(snapshot));
    return fail(error, ERROR_IMPOSSIBLE, "%s: there is no GPU %s; this machine has %s (see '%s')",
                what, name->text, snapshot->gpu_count ? buffer : "none",
                name->kind <= NAME_INSTANCE ? "gpuset ls" : "gpuset ls -o label,uuid,pci_bus_id");
}

static bool resolve_next(const char *what, const char **list, const Snapshot *snapshot,
                         const GpuList *runtime_view, GpuSet *found, Error *error)
{
    GpuName name;
    return gpu_name_next(what, list, &name, error) &&
           resolve_one(what, &name, snapshot, runtime_view, found, error);
}

bool names_resolve(const char *what, const char *list, const Snapshot *snapshot,
                   const GpuList *runtime_view, GpuList *gpus, Error *error)
{
    gpus->count = 0;
    while (list) {
        GpuSet found;
        if (!resolve_next(what, &list, snapshot, runtime_view, &found, error))
            return false;
        FOR_EACH_GPU (gpu, found) {
            if (list_find(gpus, gpu) != UNKNOWN)
                return fail(error, ERROR_USAGE, "%s: GPU %s is named twice; name each once", what,
                            snapshot->gpus[gpu].label);
            list_add(gpus, gpu);
        }
    }
    return true;
}

bool names_resolve_set(const char *what, const char *list, const Snapshot *snapshot,
                       const GpuList *runtime_view, GpuSet *gpus, Error *error)
{
    for (*gpus = 0; list && *list;) {
        GpuSet found;
        if (!resolve_next(what, &list, snapshot, runtime_view, &found, error))
            return false;
        *gpus |= found;
    }
    return true;
}

GpuSet names_find(const char *list, const Snapshot *snapshot)
{
    GpuSet found = 0;
    GpuName name;
    Error ignored;
    while (list && *list)
        if (gpu_name_next("", &list, &name, &ignored))
            found |= matches(&name, snapshot);
    return with_instances(snapshot, found);
}

GpuSet with_instances(const Snapshot *snapshot, GpuSet gpus)
{
    GpuSet all = gpus;
    FOR_EACH_GPU (card, gpus)
        for (int gpu = card + 1; snapshot->gpus[card].partitioned && gpu < snapshot->gpu_count &&
                                 snapshot->gpus[gpu].instance != UNKNOWN;
             gpu++)
            all |= gpu_bit(gpu);
    return all;
}

GpuList cards_as_instances(const Snapshot *snapshot, const GpuList *named)
{
    GpuList listed = {0};
    for (int i = 0; i < named->count; i++) {
        GpuSet gpus = with_instances(snapshot, gpu_bit(named->at[i]));
        if (gpus_count(gpus) > 1)
            gpus &= ~gpu_bit(named->at[i]);
        gpus &= ~list_to_set(&listed);
        FOR_EACH_GPU (gpu, gpus)
            list_add(&listed, gpu);
    }
    return listed;
}
