#include "supervisor/census.h"
#include "base/clock.h"
#include "base/files.h"
#include "host/container_processes.h"
#include "host/helpers.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* A list of all processes takes longer than a hand-over may, and most jobs leave nothing behind. So
 * this looks at the supervisor's own children first. `unseen` counts those that /proc hides. */
static bool may_have_descendants(int *unseen)
{
    siginfo_t child;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) < 0)
        return false;
    char path[64], children[4096];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", (int)getpid());
    ssize_t length = read_small_file(path, children, sizeof children);
    bool may = length < 0 || length == sizeof children - 1;
    char *at = children;
    for (pid_t pid; (pid = (pid_t)strtol(at, &at, 10)) > 0;) {
        Process process;
        Lookup found = process_read(pid, &process);
        *unseen += found == PROCESS_HIDDEN;
        may |= found == PROCESS_FOUND && !process_is_helper(&process);
    }
    return may;
}

static bool is_on_card(const Census *census, const HeldLease *held)
{
    const Snapshot *snapshot = held->session->snapshot;
    for (int i = 0; i < snapshot->process_count; i++)
        if (process_list_find(&census->members.work, snapshot->processes[i].pid))
            return true;
    for (int i = 0; i < held->meter.count; i++) /* a reading that is missing is no evidence */
        if (held->meter.cards[i].at_work || held->meter.intervals[i].idle_for == UNKNOWN)
            return true;
    return false;
}

static void note_activity(Census *census, const ProcessList *before, const HeldLease *held)
{
    const ProcessList *work = &census->members.work;
    int64_t spent = 0;
    bool has_newcomer = false;
    for (size_t i = 0; i < work->count; i++) {
        spent += work->at[i].processor_time;
        has_newcomer |= !process_list_find(before, work->at[i].pid);
    }
    census->is_active = census->unseen || has_newcomer || census->members.has_descriptor ||
                        (held && is_on_card(census, held)) ||
                        llabs(spent - census->processor_time) > NOTICEABLE_WORK;
    if (census->is_active)
        census->processor_time = spent;
}

static Members find_beside(Census *census, const Lease *lease, HeldLease *held)
{
    if (process_lives(lease->pid, lease->start) && lease->pid == census->clues.holder.pid)
        return members_find(lease, &census->clues);
    Members found = members_left_behind(lease, &census->clues);
    /* An agent may have the descriptor too, and --linger needs the lock. */
    if (held && !found.work.count && !found.agents.count && !lease->linger)
        census->unseen = held_is_locked_by_others(held);
    return found;
}

void census_take(Census *census, const Lease *lease, HeldLease *held)
{
    Members before = census->members;
    census->members = (Members){0};
    census->unseen = 0;
    census->clues.record = held ? held->file.fd : -1;
    if (!census->is_above)
        census->members = find_beside(census, lease, held);
    else if (may_have_descendants(&census->unseen))
        census->members = members_find(lease, &census->clues);
    note_activity(census, &before.work, held);
    members_free(&before);
}

int census_processes(const Census *census)
{
    return (int)census->members.work.count + census->unseen;
}

static void signal_each(const ProcessList *processes, int signal, bool spares_container)
{
    for (size_t i = 0; i < processes->count; i++) {
        if (!spares_container || !process_leads_to_container(&processes->at[i]))
            process_signal(&processes->at[i], signal);
        if (signal == SIGTERM && processes->at[i].state == 'T')
            process_signal(&processes->at[i], SIGCONT);
    }
}

static ProcessList copy_of_work(const Census *census)
{
    const ProcessList *work = &census->members.work;
    Process *copy = calloc(work->count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < work->count; i++)
        copy[i] = work->at[i];
    return (ProcessList){.at = copy, .count = copy ? work->count : 0};
}

void census_signal(Census *census, int signal, bool spares_container)
{
    if (!census->members.is_doubtful)
        signal_each(&census->members.work, signal, spares_container);
    signal_each(&census->members.agents, signal, false);
    if (signal != SIGTERM)
        return;
    free(census->terminated.at);
    census->terminated = copy_of_work(census);
    census->is_sigterm_caught = process_list_catches(&census->terminated, SIGTERM);
}

/* A process that lives on after SIGTERM may start another to save its work. */
static bool descends_from_terminated(const Census *census, const Process *process)
{
    for (size_t steps = 0; process && steps < census->members.work.count; steps++) {
        if (process_list_find(&census->terminated, process->pid))
            return true;
        process = process_list_find(&census->members.work, process->parent);
    }
    return false;
}

void census_terminate_missed(Census *census)
{
    if (census->members.is_doubtful || !census->terminated.at || census->is_sigterm_caught)
        return;
    ProcessList terminated = copy_of_work(census);
    size_t kept = 0;
    for (size_t i = 0; i < terminated.count; i++) {
        const Process *process = &terminated.at[i];
        bool has_missed = !descends_from_terminated(census, process);
        if (has_missed)
            process_signal(process, SIGTERM);
        census->is_sigterm_caught |= has_missed && process_catches(process, SIGTERM);
        if (has_missed || process_list_find(&census->terminated, process->pid))
            terminated.at[kept++] = *process;
    }
    free(census->terminated.at);
    census->terminated = (ProcessList){.at = terminated.at, .count = kept};
}

bool census_is_exiting(const Census *census)
{
    const ProcessList *work = &census->members.work;
    /* A first thread that has exited while others go on shows as a zombie. */
    for (size_t i = 0; i < work->count; i++)
        if (!work->at[i].ending || work->at[i].state == 'Z')
            return false;
    return !census->unseen;
}

void census_free(Census *census)
{
    members_free(&census->members);
    free(census->terminated.at);
    census->terminated = (ProcessList){0};
}
