#include "job/parking/members.h"
#include "base/clock.h"
#include "host/bystanders.h"
#include "host/telling.h"

#include <signal.h>
#include <stdlib.h>

#define FREEZING_ALLOWANCE (3 * SECOND)

static bool is_member(const Lease *lease, const ProcessList *all, const Process *process,
                      bool has_holder)
{
    char id[LEASE_ID_SIZE];
    if (has_holder && process->pid == lease->pid)
        return !lease->supervised;
    bool belongs =
        (has_holder && process_list_descends(all, process, lease->pid)) ||
        (process->uid == lease->uid && process_started_at(process) + SECOND >= lease_began(lease) &&
         process_variable(process, "GPUSET_LEASE", id, sizeof id) && same(id, lease->id));
    return belongs && !process_is_watcher(process) && !process_is_agent(process);
}

static int eldest_first(const void *first, const void *second)
{
    const Process *a = first, *b = second;
    return a->start != b->start ? compare(a->start, b->start) : compare(a->pid, b->pid);
}

ProcessList members_find(const Lease *lease)
{
    ProcessList all, members = {0};
    bool has_holder = process_lives(lease->pid, lease->start);
    if (process_list(&all))
        members.at = calloc(all.count + 1, sizeof(Process));
    for (const Process *at = all.at; members.at && at < all.at + all.count; at++)
        if (is_member(lease, &all, at, has_holder))
            members.at[members.count++] = *at;
    free(all.at);
    return members;
}

/* Parents are stopped first and continued last, so that none sees a child of its stop. */
static ProcessList find_by_age(const Lease *lease)
{
    ProcessList members = members_find(lease);
    if (members.count)
        qsort(members.at, members.count, sizeof(Process), eldest_first);
    return members;
}

ProcessList members_freeze(const Lease *lease)
{
    int64_t until = clock_now() + FREEZING_ALLOWANCE;
    /* At least twice, since a listing that failed would look like a job at rest. */
    for (bool is_first = true;; is_first = false, clock_sleep(2 * MILLISECOND)) {
        ProcessList members = find_by_age(lease);
        bool all_still = true;
        for (const Process *at = members.at; at < members.at + members.count; at++)
            if (at->state != 'T') /* under a tracer it stops only when that lets it go on */
                all_still &= !process_signal(at, SIGSTOP) || at->state == 't';
        if ((all_still && !is_first) || clock_now() >= until)
            return members;
        free(members.at);
    }
}

void members_thaw(const Lease *lease)
{
    ProcessList members = find_by_age(lease);
    for (size_t i = members.count; i-- > 0;)
        process_signal(&members.at[i], SIGCONT);
    free(members.at);
}

void members_tell(const Lease *lease, const char *raw)
{
    ProcessList members = find_by_age(lease);
    Process holder;
    /* A batch's worker has no output of its own. */
    const Process *owner = !lease->line && process_read(lease->pid, &holder) == PROCESS_FOUND &&
                                   holder.start == lease->start
                               ? &holder
                           : members.count ? members.at
                                           : NULL;
    if (owner)
        process_tell(owner, raw, NULL, 0);
    free(members.at);
}
