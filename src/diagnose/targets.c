#include "diagnose/targets.h"
#include "base/clock.h"
#include "base/units.h"
#include "history/unfinished.h"
#include "host/helpers.h"
#include "job/members.h"
#include "plan/gpu_state.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const Session *session;
    NamedProcesses processes;
    ProcessList all;
    Targets *targets;
    int64_t started_since; /* older members of a job are passed over */
} Choice;

static bool is_caller_or_above(const Choice *choice, pid_t pid)
{
    return pid == getpid() ||
           process_list_descends(&choice->all, process_list_find(&choice->all, getpid()), pid);
}

/* What a process is, if it must never be signalled. Else NULL. */
static const char *protection(const Choice *choice, const Process *process)
{
    if (is_caller_or_above(choice, process->pid))
        return "what this command runs in";
    bool serves = process_is_service(choice->session, process);
    for (size_t i = 0; i < choice->processes.count; i++) {
        const NamedProcess *entry = &choice->processes.at[i];
        serves |=
            entry->known && entry->process.pid == process->pid && entry->listed->role != ROLE_WORK;
    }
    return serves ? "part of the desktop or of MPS" : NULL;
}

static bool is_taken(const Targets *targets, pid_t pid)
{
    for (size_t i = 0; i < targets->count; i++)
        if (targets->at[i].process.pid == pid)
            return true;
    return false;
}

/* Only what is still the same process in `all` is taken, so the array always has room. */
static void take(Choice *choice, const Process *process, const char *why)
{
    Targets *targets = choice->targets;
    const Process *current = process_list_find(&choice->all, process->pid);
    if (!current || current->start != process->start || is_taken(targets, process->pid) ||
        protection(choice, process) || process_is_helper(process))
        return;
    Target *target = &targets->at[targets->count++];
    *target = (Target){.process = *process, .memory = UNKNOWN};
    Text note = TEXT(target->why);
    for (size_t i = 0; i < choice->processes.count; i++) {
        const NamedProcess *entry = &choice->processes.at[i];
        if (!entry->known || entry->process.pid != process->pid)
            continue;
        target->listed_as = entry->listed->pid;
        target->gpus |= gpu_bit(entry->listed->gpu);
        if (entry->memory != UNKNOWN)
            target->memory = larger(target->memory, 0) + entry->memory;
        if (!note.length)
            text_add_process_note(&note, entry);
    }
    if (!note.length)
        text_add(&note, "%s", why);
    targets->gpus |= target->gpus;
}

static void take_part(Choice *choice, const Process *process, const Lease *lease, JobPart part,
                      const char *why)
{
    Targets *targets = choice->targets;
    take(choice, process, why);
    for (Target *target = targets->at; lease && target < targets->at + targets->count; target++)
        if (target->process.pid == process->pid && !target->line && part > target->part) {
            COPY(target->job, lease->id);
            target->job_uid = lease->uid;
            target->part = part;
        }
}

static void take_members(Choice *choice, const Lease *lease, const char *why)
{
    Members members = members_among(&choice->all, lease, NULL);
    const ProcessList *lists[] = {&members.work, &members.agents};
    for (size_t i = 0; i < LENGTH(lists); i++)
        for (const Process *at = lists[i]->at; at < lists[i]->at + lists[i]->count; at++)
            if (!choice->session->vendor->process_is_monitor(at) &&
                process_started_at(at) >= choice->started_since)
                take_part(choice, at, lease, PART_MEMBER, why);
    members_free(&members);
}

static void take_queued_line(Choice *choice, pid_t batch_pid, int64_t start, int line)
{
    Targets *targets = choice->targets;
    const Process *batch = process_list_find(&choice->all, batch_pid);
    if (!batch || batch->start != start)
        return;
    Target *target = &targets->at[targets->count++];
    *target = (Target){.process = *batch, .memory = UNKNOWN, .line = line};
    snprintf(target->why, sizeof target->why, "only line %d, which holds no GPU here", line);
}

/* Its forked workers go with it, or they would keep its memory as orphans. */
static void take_with_workers(Choice *choice, const NamedProcess *named)
{
    const Process *parent = &named->process;
    const Lease *lease = named->lease ? named->lease : named->listed->lease;
    char why[32];
    snprintf(why, sizeof why, "worker of %d", (int)parent->pid);
    take_part(choice, parent, lease, named->orphan ? PART_ORPHAN : PART_PROCESS, "");
    if (!is_taken(choice->targets, parent->pid))
        return;
    for (const Process *at = choice->all.at; at < choice->all.at + choice->all.count; at++)
        if (at->forked_only && process_list_descends(&choice->all, at, parent->pid) &&
            choice->session->vendor->process_maps_gpu(at, UNKNOWN) == 1)
            take(choice, at, why);
}

static bool is_callers_lease(const Choice *choice, const char *id)
{
    const char *own = choice->session->environment.lease;
    return own && same(own, id);
}

/* A shell's lease, a reservation or the lease around the caller is more than a job. */
static bool is_whole_job(const Choice *choice, const Lease *lease)
{
    if (lease->kept_by == KEPT_BY_HIDDEN_PROCESS ||
        (lease->kept_by == KEPT_BY_PROCESS && is_caller_or_above(choice, lease->pid)))
        return false;
    return lease->state == LEASE_WAITING ||
           (lease->kind == LEASE_JOB && !is_callers_lease(choice, lease->id));
}

static void take_lease(Choice *choice, const Lease *lease)
{
    char why[64];
    snprintf(why, sizeof why, "%s %s", lease->state == LEASE_WAITING ? "waiter" : "lease",
             lease->id);
    const Process *holder = process_list_find(&choice->all, lease->pid);
    if (holder && holder->start != lease->start)
        holder = NULL;
    bool whole = is_whole_job(choice, lease);
    if (whole && holder)
        take_part(choice, holder, lease, lease->supervised ? PART_GPUSET : PART_MEMBER, why);
    if (lease->state == LEASE_WAITING)
        return;
    if (whole)
        take_members(choice, lease, why);
    for (size_t i = 0; i < choice->processes.count; i++) {
        const NamedProcess *entry = &choice->processes.at[i];
        if (entry->known && (entry->lease == lease || process_is_under(entry->listed, lease)))
            take_with_workers(choice, entry);
    }
    if (whole)
        choice->targets->gpus |= lease->gpus;
}

static bool check_owner(const Choice *choice, const char *name, uid_t owner, Error *error)
{
    uid_t caller = choice->session->identity.uid;
    if (owner == caller || caller == 0)
        return true;
    char buffer[256];
    Text user = TEXT(buffer);
    text_add_user(&user, owner);
    return fail(error, ERROR_IMPOSSIBLE, "%s belongs to %s; ask them, or the administrator", name,
                buffer);
}

static bool take_named_lease(Choice *choice, const char *name, const Lease *lease, Error *error)
{
    size_t before = choice->targets->count;
    if (!check_owner(choice, name, lease->uid, error))
        return false;
    if (lease->kept_by == KEPT_BY_HIDDEN_PROCESS)
        return fail(error, ERROR_IMPOSSIBLE,
                    "the job of lease %s is in another PID namespace; end it from its container",
                    lease->id);
    if (lease->state == LEASE_WAITING && lease->line && same(name, lease->id))
        take_queued_line(choice, lease->pid, lease->start, lease->line);
    else
        take_lease(choice, lease);
    return choice->targets->count > before || is_taken(choice->targets, lease->pid) ||
           fail(error, ERROR_IMPOSSIBLE,
                "lease %s has no job that can be ended; 'gpuset release %s' gives its GPUs back",
                lease->id, lease->id);
}

static bool take_named_entry(Choice *choice, const char *name, const NamedProcess *entry,
                             Error *error)
{
    if (!entry->known)
        return fail(error, ERROR_IMPOSSIBLE,
                    "the driver lists %s, but that process is %s; ask the administrator to end it "
                    "from the host",
                    name,
                    entry->listed->life == LIFE_DEAD ? "dead, and no orphan of it shows here"
                                                     : "hidden, or in another PID namespace");
    const char *protected = protection(choice, &entry->process);
    if (protected)
        return fail(error, ERROR_IMPOSSIBLE,
                    "%s (%s) is %s, which gpuset never ends; use kill(1) if you mean it", name,
                    entry->process.name, protected);
    if (!check_owner(choice, name, entry->process.uid, error))
        return false;
    take_with_workers(choice, entry);
    return true;
}

/* A job's first process may be gone, and its number may now be somebody else's. */
static bool is_named_by_pid(const Choice *choice, const Lease *lease, pid_t pid)
{
    const Process *process = process_list_find(&choice->all, pid);
    if (lease->kept_by == KEPT_BY_HIDDEN_PROCESS)
        return false;
    if (lease->pid == pid)
        return !process || process->start == lease->start;
    return lease->child == pid && process && process->start == lease->child_start;
}

static bool take_named(Choice *choice, const char *name, Error *error)
{
    int64_t pid = UNKNOWN;
    bool by_pid = parse_number(name, 1, INT32_MAX, &pid), found = false;
    for (size_t i = 0; by_pid && i < choice->processes.count; i++) {
        const NamedProcess *entry = &choice->processes.at[i];
        if (entry->process.pid != pid && entry->listed->pid != pid)
            continue;
        if (!take_named_entry(choice, name, entry, error))
            return false;
        found = true;
    }
    const Store *store = &choice->session->store;
    for (size_t i = 0; i < store->live_count; i++) {
        const Lease *lease = store->live[i];
        if (by_pid ? !is_named_by_pid(choice, lease, (pid_t)pid) : !same(lease->id, name))
            continue;
        if (found)
            take_lease(choice, lease);
        else if (!take_named_lease(choice, name, lease, error))
            return false;
        found = true;
    }
    if (!found && by_pid)
        return fail(error, ERROR_IMPOSSIBLE,
                    "process %s is not on a GPU and has no lease; see 'gpuset ps'", name);
    return found || fail(error, ERROR_IMPOSSIBLE, "there is no lease %s; see 'gpuset queue'", name);
}

static const char *describe_unleased(const Entry *job)
{
    if (job->kind == ENTRY_BATCH)
        return "the batch, with all its lines";
    if (job->started)
        return "part of the job";
    return job->after ? "waits for another job" : "waits for a server";
}

static bool take_job_of_history(Choice *choice, const Entry *job, Error *error)
{
    if (job->kind == ENTRY_LINE) {
        take_queued_line(choice, (pid_t)job->pid, job->start, (int)job->line);
        return true;
    }
    const Process *process = process_list_find(&choice->all, (pid_t)job->pid);
    if (!process || process->start != job->start)
        return fail(
            error, ERROR_IMPOSSIBLE,
            "the process of job %s cannot be seen from here; end it from where it was started",
            job->id);
    /* After `release`, no record leads to the job's processes, so its entry stands in for one. */
    bool is_supervised = job->kind == ENTRY_JOB && job->learns_status;
    Lease former = {.uid = choice->session->identity.uid,
                    .pid = process->pid,
                    .start = process->start,
                    .supervised = is_supervised,
                    .supervisor = process->pid,
                    .supervisor_start = process->start};
    COPY(former.id, job->id);
    const char *why = describe_unleased(job);
    take_part(choice, process, &former, job->learns_status ? PART_GPUSET : PART_MEMBER, why);
    if (job->kind == ENTRY_JOB)
        take_members(choice, &former, why);
    const Store *store = &choice->session->store;
    for (size_t i = 0; i < store->live_count; i++)
        if (store->live[i]->uid == store->self->uid && same(store->live[i]->batch, job->id))
            take_lease(choice, store->live[i]);
    return true;
}

static void take_selected(Choice *choice, const Selection *selection)
{
    uid_t caller = choice->session->identity.uid;
    const Store *store = &choice->session->store;
    for (size_t i = 0; !selection->orphans_only && i < store->live_count; i++) {
        const Lease *lease = store->live[i];
        bool matches = lease->state == LEASE_WAITING ? selection->with_waiters
                                                     : (lease->gpus & selection->gpus) != 0;
        /* Ending a job for one of its GPUs is meant; ending all that a shell started is not. */
        if (matches && filter_passes_lease(&selection->filter, lease) &&
            (selection->all_users || lease->uid == caller) && is_whole_job(choice, lease))
            take_lease(choice, lease);
    }
    for (size_t i = 0; i < choice->processes.count; i++) {
        const NamedProcess *entry = &choice->processes.at[i];
        if (!entry->known || !gpus_have(selection->gpus, entry->listed->gpu) ||
            (selection->orphans_only && !entry->orphan) ||
            !filter_passes_process(&selection->filter, entry) ||
            protection(choice, &entry->process))
            continue;
        if (!selection->all_users && entry->process.uid != caller)
            choice->targets->withheld += !is_taken(choice->targets, entry->process.pid);
        else if (entry->orphan)
            take_part(choice, &entry->process, entry->lease, PART_ORPHAN, "");
        else
            take_with_workers(choice, entry);
    }
}

/* The caller's unfinished jobs, if the selection is of all that is the caller's; else none. */
static Entries find_own_jobs(Session *session, const Selection *selection)
{
    History history = history_of(session);
    Entries jobs = {0};
    Lease waiter = {.state = LEASE_WAITING, .uid = session->identity.uid};
    if (!selection->name_count && !selection->job_count && selection->with_waiters &&
        !selection->orphans_only && filter_passes_lease(&selection->filter, &waiter))
        unfinished_list_spool(&history, &jobs, &(Error){0});
    return jobs;
}

/* No lease leads to a job that waits for --after or for a server, nor to the script of --on-demand,
 * nor to a batch between its lines. Each of them would go on to take a GPU. */
static bool is_unleased_job(const Choice *choice, const Entry *job)
{
    const Store *store = &choice->session->store;
    if (job->state || !job->pid || job->kind == ENTRY_LINE || job->on_slurm)
        return false;
    if (is_caller_or_above(choice, (pid_t)job->pid) || is_callers_lease(choice, job->id))
        return false;
    return !leases_find(store->live, store->live_count, job->id, store->self->uid);
}

static bool take_unleased_jobs(Choice *choice, const Entries *jobs, Error *error)
{
    for (const Entry *job = jobs->at; job < jobs->at + jobs->count; job++) {
        if (!is_unleased_job(choice, job) || !take_job_of_history(choice, job, &(Error){0}))
            continue;
        if (!entries_add_copy(&choice->targets->unleased, job))
            return fail_no_memory(error);
    }
    return true;
}

static int eldest_first(const void *a, const void *b)
{
    const Process *left = &((const Target *)a)->process, *right = &((const Target *)b)->process;
    int order = compare(left->start, right->start);
    return order ? order : compare(left->pid, right->pid);
}

bool targets_choose(Session *session, const Selection *selection, Targets *targets, Error *error)
{
    Choice choice = {.session = session, .targets = targets};
    *targets = (Targets){.chosen_at = clock_now()};
    /* A PID that is read there would mean another process when it is signalled. */
    if (!session->identity.pid_namespace)
        return fail(error, ERROR_SYSTEM,
                    "/proc is missing or belongs to another PID namespace; mount this one's");
    Entries own = find_own_jobs(session, selection); /* first, since it reads the leases anew */
    bool chosen = named_processes_read(session, &choice.processes, error);
    if (chosen && process_list(&choice.all))
        targets->at = calloc(choice.all.count + selection->name_count + selection->job_count + 1,
                             sizeof(Target));
    chosen = chosen && (targets->at || fail_no_memory(error));
    for (size_t i = 0; chosen && i < selection->name_count; i++)
        chosen = take_named(&choice, selection->names[i], error);
    for (size_t i = 0; chosen && i < selection->job_count; i++)
        chosen = take_job_of_history(&choice, &selection->jobs[i], error);
    chosen = chosen && take_unleased_jobs(&choice, &own, error);
    if (chosen && !selection->name_count && !selection->job_count)
        take_selected(&choice, selection);
    entries_free(&own);
    if (chosen)
        qsort(targets->at, targets->count, sizeof(Target), eldest_first);
    free(choice.processes.at);
    free(choice.all.at);
    return chosen;
}

void targets_free(Targets *targets)
{
    free(targets->at);
    entries_free(&targets->unleased);
}

static bool is_first_of_whole_job(const Targets *targets, const Target *target)
{
    for (const Target *earlier = targets->at; earlier < target; earlier++)
        if (earlier->part >= PART_MEMBER && same(earlier->job, target->job))
            return false;
    return target->part >= PART_MEMBER && !target->is_delegated;
}

static void take_newcomers_of(Choice *choice, const Target *first)
{
    const Store *store = &choice->session->store;
    const Lease *lease =
        leases_find_own(store->live, store->live_count, first->job, first->job_uid);
    /* A supervisor may go on to another line, so only GPUSET_LEASE tells which of its descendants
     * are this job's. */
    Lease by_variable = {.uid = first->job_uid};
    COPY(by_variable.id, first->job);
    bool has_own_tree = lease && lease->state != LEASE_WAITING && !lease->supervised;
    take_members(choice, has_own_tree ? lease : &by_variable, "started meanwhile");
}

void targets_add_newcomers(const Session *session, Targets *targets)
{
    /* What was spared at first, such as a display server, stays spared. */
    Choice choice = {
        .session = session, .targets = targets, .started_since = targets->chosen_at - SECOND / 10};
    size_t known = targets->count;
    Target *grown = process_list(&choice.all)
                        ? realloc(targets->at, (known + choice.all.count + 1) * sizeof *grown)
                        : NULL;
    if (grown)
        targets->at = grown;
    for (size_t i = 0; grown && i < known; i++)
        if (is_first_of_whole_job(targets, &targets->at[i]))
            take_newcomers_of(&choice, &targets->at[i]);
    free(choice.all.at);
}
