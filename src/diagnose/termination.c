#include "diagnose/termination.h"
#include "base/clock.h"
#include "base/files.h"
#include "batch/signals.h"
#include "history/spool.h"
#include "host/helpers.h"
#include "supervisor/caller.h"

#include <errno.h>
#include <signal.h>

/* Giving back a large job's memory takes the kernel a while. */
#define LEAST_ALLOWANCE (3 * SECOND)

/* For a supervisor to record the result, once its job's processes have gone. */
#define RECORDING_ALLOWANCE (5 * SECOND)
/* So that this command sends the KILL, and can tell that it had to. */
#define BEFORE_SUPERVISORS_KILL SECOND

static bool is_of_same_job(const Target *a, const Target *b)
{
    return a->job[0] && a->job_uid == b->job_uid && same(a->job, b->job);
}

/* What is being ended of one job. */
typedef struct {
    JobPart most;
    bool is_on_gpu, is_computing;
} JobShare;

/* A training that still loads its libraries or its data is on no GPU yet. A forgotten server, such
 * as TensorBoard, differs from it by being asleep, as it has been for most of its life. */
static bool is_computing(const Process *process)
{
    int64_t age = clock_now() - process_started_at(process);
    bool is_awake = process->state == 'R' || process->state == 'D';
    bool has_been_busy = process->processor_time > age / 4;
    return process->processor_time > NOTICEABLE_WORK && (is_awake || has_been_busy);
}

static JobShare share_of(const Targets *targets, const Target *one)
{
    JobShare share = {0};
    bool has_other_process = false;
    for (const Target *at = targets->at; at < targets->at + targets->count; at++) {
        if (!is_of_same_job(at, one))
            continue;
        share.most = at->part > share.most ? at->part : share.most;
        share.is_on_gpu |= at->listed_as == at->process.pid;
        share.is_computing |= at->part != PART_GPUSET && is_computing(&at->process);
        has_other_process |= at->part == PART_PROCESS;
    }
    if (share.most == PART_ORPHAN && has_other_process)
        share.most = PART_PROCESS;
    return share;
}

/* Work that is parked, or that has asked for a GPU of its own, is no mere leftover. */
static bool awaits_gpu(const Session *session, const Targets *targets, const Target *one)
{
    const Store *store = &session->store;
    for (size_t i = 0; i < store->live_count; i++) {
        const Lease *lease = store->live[i];
        if (lease->uid != one->job_uid)
            continue;
        bool is_own = same(lease->id, one->job);
        if (is_own && lease->parking.reason)
            return true;
        for (const Target *at = targets->at; !is_own && at < targets->at + targets->count; at++)
            if (at->process.pid == lease->pid && at->part != PART_GPUSET && is_of_same_job(at, one))
                return true;
    }
    return false;
}

static bool ends_batch_of(const Targets *targets, const Entry *line)
{
    for (size_t i = 0; line->batch && i < targets->count; i++)
        if (same(targets->at[i].job, line->batch))
            return true;
    return false;
}

/* A supervisor above the job knows whether its command has ended. Else the record tells. */
static bool may_keep_result(const Session *session, const Target *target, bool has_supervisor)
{
    const Store *store = &session->store;
    const Lease *lease =
        leases_find_own(store->live, store->live_count, target->job, target->job_uid);
    return has_supervisor || (lease && lease->kept_by == KEPT_BY_LEFTOVERS);
}

/* The entry is its user's own word, and root may be reading it. */
static bool find_supervisor(const Session *session, const Entry *entry, uid_t uid,
                            Process *supervisor)
{
    return entry->kind != ENTRY_BATCH && entry->learns_status &&
           entry->pid_namespace == session->identity.pid_namespace &&
           process_read((pid_t)entry->pid, supervisor) == PROCESS_FOUND &&
           supervisor->start == entry->start && supervisor->uid == uid &&
           !process_is_helper(supervisor);
}

static void announce_to_job(const Session *session, Targets *targets, Target *first, Entry changes)
{
    int fd = spool_open(session, first->job_uid, first->job);
    Entry entry;
    Process supervisor = {0};
    JobShare share = share_of(targets, first);
    bool has_entry = entry_read(fd, &entry), is_whole = share.most >= PART_MEMBER;
    bool has_supervisor =
        has_entry && find_supervisor(session, &entry, first->job_uid, &supervisor);
    bool is_work = share.is_on_gpu || share.is_computing || awaits_gpu(session, targets, first);
    bool keeps_result = is_whole ? !is_work && !ends_batch_of(targets, &entry) &&
                                       may_keep_result(session, first, has_supervisor)
                                 : share.most == PART_ORPHAN;
    changes.cleanup = keeps_result;
    changes.cancelled = is_whole && !keeps_result;
    bool is_told = has_entry && !entry.state && entry_append(fd, &changes) >= 0;

    bool delegates = is_whole && has_supervisor && is_told;
    if (delegates)
        first->supervisor = supervisor;
    for (Target *at = first; at < targets->at + targets->count; at++)
        if (is_of_same_job(at, first)) {
            at->has_entry = has_entry;
            at->is_delegated = delegates && at->process.uid == first->job_uid;
            at->is_logged = delegates && entry.log;
        }
    entry_free(&entry);
    close_fd(&fd);
}

/* A batch's supervisor may have gone on to another line while the question stood. */
static void spare_if_job_has_ended(const Session *session, Target *target)
{
    const Store *store = &session->store;
    if (target->part != PART_GPUSET || target->is_delegated ||
        leases_find(store->live, store->live_count, target->job, target->job_uid))
        return;
    int fd = spool_open(session, target->job_uid, target->job);
    Entry entry;
    if (!entry_read(fd, &entry) || entry.state)
        target->process.start = UNKNOWN; /* so that it counts as gone */
    entry_free(&entry);
    close_fd(&fd);
}

void termination_announce(Session *session, Targets *targets, int64_t grace, const char *reason)
{
    char buffer[CAUSE_SIZE];
    Text killer = TEXT(buffer);
    text_add(&killer, "ended by ");
    text_add_user(&killer, session->identity.uid);
    text_add(&killer, "%s%s", reason ? ": " : " with gpuset kill", reason ? reason : "");
    Entry changes = {.killer = buffer, .grace = (grace + BEFORE_SUPERVISORS_KILL) / MILLISECOND};
    session_read_leases(session, SCAN_ALL, &(Error){0});
    for (Target *target = targets->at; target < targets->at + targets->count; target++) {
        bool is_first = target->job[0];
        for (const Target *earlier = targets->at; earlier < target; earlier++)
            is_first &= !is_of_same_job(earlier, target);
        if (is_first)
            announce_to_job(session, targets, target, changes);
        spare_if_job_has_ended(session, target);
    }
    targets_add_newcomers(session, targets);
}

/* gpuset's own process goes on after its job, to run --on-end or the next line. */
static bool is_alive(const Termination *termination, const Target *target)
{
    if ((target->line && !target->refusal) ||
        !process_lives(target->process.pid, target->process.start))
        return false;
    if (target->part != PART_GPUSET)
        return true;
    int fd = spool_open(termination->session, target->job_uid, target->job);
    Entry entry;
    bool is_unfinished = entry_read(fd, &entry) ? !entry.state : !target->has_entry;
    entry_free(&entry);
    close_fd(&fd);
    return is_unfinished;
}

static bool send_signal(Target *target, int signal)
{
    bool sent = target->line ? batch_control_send(&target->process, target->line)
                             : process_signal(&target->process, signal);
    if (!sent && errno != ESRCH)
        target->refusal = errno;
    return sent;
}

Termination termination_begin(const Session *session, Targets *targets, int64_t grace)
{
    for (Target *target = targets->at; target < targets->at + targets->count; target++) {
        if (target->supervisor.pid) {
            process_signal(&target->supervisor, SIGNAL_TO_READ_ENTRY);
            process_signal(&target->supervisor, SIGCONT);
        }
        if (!target->is_delegated)
            send_signal(target, SIGTERM);
    }
    /* A stopped process would never get to handle it. A supervisor continues its own. */
    for (Target *target = targets->at; target < targets->at + targets->count; target++)
        if (!target->line && (!target->is_delegated || target->part == PART_GPUSET))
            send_signal(target, SIGCONT);
    int64_t kill_at = clock_now() + grace;
    return (Termination){.session = session,
                         .targets = targets,
                         .kill_at = kill_at,
                         .give_up_at = larger(grace, LEAST_ALLOWANCE) + kill_at,
                         .alive = targets->count};
}

/* A process that was being forked as its job got SIGTERM gets that now. If a handler may have
 * started it to save the job's work, it has the rest of the grace. Returns whether there is any. */
static bool take_newcomers(Termination *termination)
{
    Targets *targets = termination->targets;
    size_t known = targets->count;
    bool is_sigterm_caught = false;
    for (size_t i = 0; i < known; i++)
        is_sigterm_caught |= process_catches(&targets->at[i].process, SIGTERM);
    targets_add_newcomers(termination->session, targets);
    for (Target *target = targets->at + known; target < targets->at + targets->count; target++)
        if (termination->forced)
            termination->killed += send_signal(target, SIGKILL);
        else if (!is_sigterm_caught)
            send_signal(target, SIGTERM);
    termination->alive += targets->count - known;
    return targets->count > known;
}

static void kill_remaining(Termination *termination, bool of_gpuset)
{
    const Targets *targets = termination->targets;
    for (Target *target = targets->at; target < targets->at + targets->count; target++)
        if (!target->line && (target->part == PART_GPUSET) == of_gpuset &&
            is_alive(termination, target))
            termination->killed += send_signal(target, SIGKILL);
}

bool termination_continues(Termination *termination)
{
    size_t awaited = 0, of_gpuset = 0;
    termination->alive = 0;
    for (size_t i = 0; i < termination->targets->count; i++) {
        const Target *target = &termination->targets->at[i];
        if (!is_alive(termination, target))
            continue;
        termination->alive++;
        awaited += !target->refusal;
        of_gpuset += !target->refusal && target->part == PART_GPUSET;
    }
    int64_t now = clock_now();
    if (!awaited && take_newcomers(termination))
        return now < termination->give_up_at;
    if (awaited && !termination->forced && now >= termination->kill_at) {
        kill_remaining(termination, false);
        termination->forced = true;
        return true;
    }
    /* A supervisor is spared for as long as it may still record the result. */
    if (of_gpuset && !termination->has_forced_gpuset) {
        if (now < termination->give_up_at + RECORDING_ALLOWANCE)
            return true;
        kill_remaining(termination, true);
        termination->has_forced_gpuset = true;
        termination->give_up_at = now + LEAST_ALLOWANCE;
    }
    return awaited && now < termination->give_up_at;
}

bool termination_explain(const Termination *termination, const Target *target, Text *text)
{
    Process now;
    if (!is_alive(termination, target) || process_read(target->process.pid, &now) != PROCESS_FOUND)
        return false;
    if (target->refusal)
        text_add(text, "cannot signal process %d: %s; ask the administrator", (int)now.pid,
                 strerror(target->refusal));
    else
        text_add(text,
                 "process %d survived SIGKILL in state %c%s; an administrator is needed, to reset "
                 "the GPU or reboot",
                 (int)now.pid, now.state, now.state == 'D' ? ", stuck in the kernel" : "");
    return true;
}
