#include "diagnose/roster.h"

#include <stdlib.h>

static bool append(Roster *roster, RosterEntry entry)
{
    RosterEntry *grown = realloc(roster->at, (roster->count + 1) * sizeof entry);
    if (!grown)
        return false;
    roster->at = grown;
    roster->at[roster->count++] = entry;
    return true;
}

static bool add_listed(Roster *roster, const GpuProcess *listed)
{
    RosterEntry entry = {.listed = listed, .memory = listed->memory, .lease = listed->lease};
    entry.known = listed->uid != NO_USER &&
                  process_read(listed->pid, &entry.process) == PROCESS_FOUND &&
                  entry.process.uid == listed->uid;
    if (!entry.known)
        entry.process = (Process){.pid = listed->pid, .uid = NO_USER};
    return append(roster, entry);
}

/* With several dead processes on a card, only its group tells whose an orphan is. */
static bool belongs_elsewhere(const Snapshot *snapshot, const GpuProcess *owner,
                              const Process *orphan)
{
    const GpuProcess *chosen = NULL;
    for (int i = 0; i < snapshot->process_count; i++) {
        const GpuProcess *dead = &snapshot->processes[i];
        if (dead->gpu != owner->gpu || dead->presence != PRESENCE_DEAD)
            continue;
        if (dead->pid == orphan->group || dead->pid == orphan->session)
            return dead != owner;
        /* Failing that, a child's PID is most often a little above its parent's. */
        if (!chosen || (unsigned)(orphan->pid - dead->pid) < (unsigned)(orphan->pid - chosen->pid))
            chosen = dead;
    }
    return chosen != owner;
}

static bool add_orphans(const Machine *machine, Roster *roster, const GpuProcess *owner,
                        const ProcessList *all)
{
    size_t before = roster->count;
    for (const Process *process = all->at; process < all->at + all->count; process++) {
        if (!occupant_left(machine->snapshot, owner, all, process) ||
            belongs_elsewhere(machine->snapshot, owner, process))
            continue;
        RosterEntry entry = {.listed = owner,
                             .process = *process,
                             .known = true,
                             .orphan = true,
                             .memory = roster->count == before ? owner->memory : UNKNOWN,
                             .lease = occupant_named_lease(&machine->store, process)};
        if (!append(roster, entry))
            return false;
    }
    return roster->count > before || add_listed(roster, owner);
}

static int by_gpu(const void *a, const void *b)
{
    const RosterEntry *left = a, *right = b;
    int order = compare(left->listed->gpu, right->listed->gpu);
    return order ? order : compare(left->process.pid, right->process.pid);
}

bool roster_read(const Machine *machine, Roster *roster, Error *error)
{
    *roster = (Roster){0};
    ProcessList all = {0};
    bool read = true;
    for (int i = 0; read && i < machine->snapshot->process_count; i++) {
        const GpuProcess *listed = &machine->snapshot->processes[i];
        if (listed->presence == PRESENCE_DEAD && (all.at || process_list(&all)))
            read = add_orphans(machine, roster, listed, &all);
        else
            read = add_listed(roster, listed);
    }
    free(all.at);
    if (roster->count)
        qsort(roster->at, roster->count, sizeof(RosterEntry), by_gpu);
    return read || fail_no_memory(error);
}

const char *roster_state(const RosterEntry *entry)
{
    if (entry->orphan)
        return "orphan";
    if (!entry->known)
        return entry->listed->presence == PRESENCE_DEAD ? "dead" : "unknown";
    if (entry->listed->role != ROLE_WORK)
        return entry->listed->role == ROLE_DESKTOP ? "desktop" : "mps_server";
    if (occupant_strays(entry->listed))
        return "outside_lease";
    return entry->process.state == 'T' ? "stopped" : "running";
}

void text_add_roster_note(Text *text, const RosterEntry *entry)
{
    const char *state = roster_state(entry);
    if (entry->orphan)
        text_add(text, "orphan of %d", (int)entry->listed->pid);
    else if (same(state, "outside_lease"))
        text_add(text, "outside its lease");
    else if (same(state, "mps_server"))
        text_add(text, "MPS server");
    else if (same(state, "unknown"))
        text_add(text, "owner unknown");
    else if (!same(state, "running"))
        text_add(text, "%s", state);
}
