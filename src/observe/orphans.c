#include "observe/orphans.h"

#include <stdio.h>
#include <sys/stat.h>

static bool stat_program(pid_t pid, struct stat *status)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", (int)pid);
    return stat(path, status) == 0;
}

/* A process that has only forked runs its parent's program, until it is adopted. */
static bool was_forked_by(const Process *child, const Process *parent)
{
    struct stat own, parents;
    return parent && parent->pid != 1 && stat_program(child->pid, &own) &&
           stat_program(parent->pid, &parents) && own.st_dev == parents.st_dev &&
           own.st_ino == parents.st_ino;
}

const Process *orphan_eldest(const Vendor *vendor, const ProcessList *all, const Process *process,
                             pid_t owner, int minor)
{
    /* exec drops the mapping, and a monitor opens the node without mapping it. */
    if (!process->forked_only || minor == UNKNOWN)
        return NULL;
    int maps = vendor->process_maps_gpu(process, minor);
    bool in_owners_group = process->group == owner || process->session == owner;
    if (maps != 1) /* of another user's process, only the group tells */
        return maps == UNKNOWN && in_owners_group ? process : NULL;

    /* The workers of a living job map the card too: climb to the first of the forked family. */
    const Process *eldest = process, *parent = process_list_find(all, process->parent);
    for (size_t steps = 0; was_forked_by(eldest, parent) && steps < all->count; steps++) {
        if (!parent->forked_only || vendor->process_maps_gpu(parent, minor) != 1)
            return NULL;
        eldest = parent;
        parent = process_list_find(all, eldest->parent);
    }
    return eldest;
}
