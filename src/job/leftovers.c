#include "job/leftovers.h"
#include "base/clock.h"
#include "base/exec.h"
#include "base/files.h"
#include "host/bystanders.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A process that is in the middle of an exec, or of a read from a disk, does not show its
 * variables. */
enum { FEW_LOOKS = 6, MOST_LOOKS = 20, MOST_READS = 5, NESTED_DESCRIPTORS = 4 };

static bool has_descriptor(const Process *process, const struct stat *record)
{
    for (int fd = HIGH_DESCRIPTOR; fd < HIGH_DESCRIPTOR + NESTED_DESCRIPTORS; fd++) {
        char path[48];
        struct stat status;
        snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)process->pid, fd);
        if (stat(path, &status) == 0 && status.st_ino == record->st_ino &&
            status.st_dev == record->st_dev)
            return true;
    }
    return false;
}

static bool hides_command(pid_t pid)
{
    char buffer[LEASE_ID_SIZE];
    Text command = TEXT(buffer);
    Process process;
    if (process_read(pid, &process) != PROCESS_FOUND || process.ending || process.state == 'S')
        return false;
    process_add_command(&command, &process);
    return buffer[0] == '[';
}

/* 1, 0 or UNKNOWN. A process that shows its command but never a variable has none. */
static int has_variable(const Process *process, const Lease *lease)
{
    for (int tries = 0; tries < MOST_READS; tries++) {
        char id[LEASE_ID_SIZE];
        int is_set = process_find_variable(process, "GPUSET_LEASE", id, sizeof id);
        if (is_set != UNKNOWN)
            return is_set && same(id, lease->id);
        if (process->state == 'D' || hides_command(process->pid))
            return UNKNOWN;
    }
    return 0;
}

/* What a shell exports shows only after an exec, so its subshells are known by their name and
 * group. */
static bool is_orphaned_fork(const Process *process, const Process *holder)
{
    Process parent;
    return process->forked_only && same(process->name, holder->name) &&
           (process->group == holder->group || process->session == holder->pid) &&
           (process_read(process->parent, &parent) != PROCESS_FOUND ||
            parent.session != process->session || !same(parent.name, process->name));
}

static bool is_under_agent(const Process *process, const ProcessList *recent)
{
    const Process *parent = process_list_find(recent, process->parent);
    return process_is_agent(process) || (parent && process_is_agent(parent));
}

/* Processes in doubt are listed only while no other keeps the lease. */
static void add_leftover(Leftovers *found, const Process *process, bool in_doubt)
{
    if (in_doubt && found->processes.count && !found->is_doubtful)
        return;
    if (!in_doubt && found->is_doubtful)
        found->processes.count = 0;
    found->is_doubtful = in_doubt;
    found->processes.at[found->processes.count++] = *process;
}

/* Returns whether it is sure of every process. */
static bool look(const Lease *lease, const Process *holder, const struct stat *record,
                 Leftovers *found)
{
    ProcessList recent;
    bool sure = true;
    *found = (Leftovers){0};
    if (process_list_recent(&recent, lease->uid, lease_began(lease)))
        found->processes.at = calloc(recent.count + 1, sizeof(Process));
    for (const Process *at = recent.at; found->processes.at && at < recent.at + recent.count;
         at++) {
        if (at->is_kernel_thread || process_is_watcher(at))
            continue;
        if (is_under_agent(at, &recent)) {
            found->has_agent = true;
            continue;
        }
        bool locks = has_descriptor(at, record);
        int is_leftover = locks || (at->pid == lease->pid && at->start == lease->start) ||
                                  is_orphaned_fork(at, holder)
                              ? 1
                          : at->ending ? 0
                                       : has_variable(at, lease);
        /* Asked again: a nested lease's watcher inherits GPUSET_LEASE, and the first check misses
         * it during its exec, when it has no command line. */
        if (is_leftover && process_is_watcher(at))
            continue;
        found->has_descriptor |= locks;
        sure &= is_leftover != UNKNOWN;
        if (is_leftover)
            add_leftover(found, at, is_leftover == UNKNOWN);
    }
    free(recent.at);
    return sure;
}

static long newest_pid(void)
{
    char text[128];
    read_small_file("/proc/loadavg", text, sizeof text);
    return strrchr(text, ' ') ? strtol(strrchr(text, ' '), NULL, 10) : 0;
}

Leftovers leftovers_find(const Lease *lease, const Process *holder, int record)
{
    struct stat status = {0};
    fstat(record, &status);
    Leftovers found;
    for (int looks = 1;; looks++) {
        long before = newest_pid();
        bool sure = look(lease, holder, &status, &found);
        /* One that forks and exits, as a daemon does, can slip between the listing and the reading.
         */
        bool may_have_slipped = looks < 3 && !found.processes.count && newest_pid() != before;
        if ((sure && !may_have_slipped) || looks >= (found.is_doubtful ? MOST_LOOKS : FEW_LOOKS))
            return found;
        free(found.processes.at);
        /* Half a second in all, which is less than readers wait for a watcher. */
        clock_sleep(sure ? 0 : MILLISECOND / 5 * looks * looks);
    }
}

static bool started_before(const Process *a, const Process *b)
{
    return a->start != b->start ? a->start < b->start : a->pid < b->pid;
}

bool shell_job_find(const Lease *lease, Process *job)
{
    ProcessList recent;
    Process
        watcher; /* it started with the lease, and its PID orders those of the same clock tick */
    process_read(lease->watcher, &watcher);
    process_list_recent(&recent, lease->uid, lease->since);
    const Process *self = process_list_find(&recent, getpid());
    *job = (Process){0};
    for (const Process *at = recent.at; self && at < recent.at + recent.count; at++)
        if (at->parent == lease->pid && at != self &&
            !process_list_descends(&recent, self, at->pid) && started_before(&watcher, at) &&
            !process_is_agent(at) && !process_is_watcher(at) &&
            (!job->pid || started_before(at, job)))
            *job = *at;
    free(recent.at);
    return job->pid != 0;
}
