#include "supervisor/step.h"
#include "base/debug.h"
#include "base/signals.h"

#include <sys/wait.h>

#define RECOUNT (50 * MILLISECOND)
#define LONGEST_RECOUNT (8 * SECOND)
#define BEFORE_REPORTING SECOND /* a job's own helpers often take a moment to go */
#define QUIET_TIME MINUTE       /* after which leftovers no longer keep the lease */
#define LAST_ACT (2 * SECOND)   /* a script may end a server of its own just before it exits */
#define TIME_TO_SAVE (10 * SECOND)
#define KILL_ALLOWANCE (10 * SECOND)
#define LONGEST_SETTLING (100 * MILLISECOND)

enum { RUN_TIME_PER_SETTLING = 1000 };

Job job_waiting(const JobPolicy *policy)
{
    return (Job){.policy = *policy,
                 .state = JOB_WAITING,
                 .facts.wait_status = UNKNOWN,
                 .limit_at = FOREVER,
                 .count_at = FOREVER,
                 .leave_at = FOREVER};
}

static void enter(JobStep *step, JobState state, int64_t now)
{
    step->job.state = state;
    step->job.entered_at = now;
    step->job.count_at = step->job.leave_at = FOREVER;
}

static void end_lease(JobStep *step)
{
    if (step->job.holds_lease)
        step->actions |= ACTION_END_LEASE;
    step->job.holds_lease = false;
}

static void terminate(JobStep *step, int64_t grace, int64_t now)
{
    enter(step, JOB_TERMINATING, now);
    step->job.leave_at = now + grace;
    step->actions |= ACTION_TERMINATE | ACTION_COUNT;
}

static void stop(JobStep *step, StopReason reason, int64_t now)
{
    facts_add_stop(&step->job.facts, reason);
    terminate(step, step->job.policy.grace, now);
}

/* A shutdown signals a machine's processes one by one, so a job may save its work and exit before
 * its supervisor has heard. The wait is a small part of the job's time, and holds no GPU. */
static int64_t settling_time(const Job *job, int64_t now)
{
    if (job->policy.expects_late_signal)
        return LONGEST_SETTLING;
    bool may_be_overruled = job->facts.stop < STOP_SHUTDOWN && job->facts.wait_status != UNKNOWN;
    if (!may_be_overruled || now - job->started_at < SECOND)
        return 0;
    return smaller((now - job->started_at) / RUN_TIME_PER_SETTLING, LONGEST_SETTLING);
}

static void nothing_is_left(JobStep *step, int64_t now)
{
    Job *job = &step->job;
    end_lease(step);
    if (job->facts.stop == STOP_PREEMPTION && job->policy.queues_again) {
        *job = job_waiting(&step->job.policy);
        step->actions |= ACTION_QUEUE_AGAIN;
        return;
    }
    int64_t settling = settling_time(job, now);
    enter(step, settling ? JOB_SETTLING : JOB_ENDED, now);
    job->leave_at = settling ? now + settling : FOREVER;
}

static bool is_told_to_stop(const Job *job, const JobEvent *event)
{
    return event->signal == SIGTERM || event->signal == SIGINT ||
           (event->signal == SIGHUP && job->policy.heeds_hangup);
}

static void note_stop_signal(Job *job, const JobEvent *event)
{
    facts_add_signal(&job->facts, event->signal, event->is_from_init);
    job->signalled_at = event->now;
}

static void note_command_end(Job *job, const JobEvent *event)
{
    ASSERT(job->command_runs);
    job->command_runs = false;
    job->facts.wait_status = event->wait_status;
    job->facts.lacked_host_memory = event->host_lacked_memory;
}

/* A job that its user is stopping is given time to save its work, and is not run again. */
static void preempt(JobStep *step, int64_t now)
{
    const Job *job = &step->job;
    if (job->policy.yields &&
        (job->facts.stop == STOP_NONE || now >= job->signalled_at + TIME_TO_SAVE))
        stop(step, STOP_PREEMPTION, now);
}

static void reach_limit(JobStep *step, int64_t now)
{
    step->job.limit_at = FOREVER;
    if (step->job.policy.may_signal) {
        stop(step, STOP_TIME_LIMIT, now);
        return;
    }
    if (step->job.holds_lease)
        step->actions |= ACTION_REPORT_LIMIT;
    end_lease(step);
}

static void step_waiting(JobStep *step, const JobEvent *event)
{
    Job *job = &step->job;
    switch (event->kind) {
    case EVENT_GRANTED:
        enter(step, JOB_RUNNING, event->now);
        job->holds_lease = job->command_runs = job->facts.has_started = true;
        job->started_at = event->now;
        job->facts.time_limit = event->time_limit;
        job->limit_at = event->time_limit ? event->now + event->time_limit : FOREVER;
        step->actions |= ACTION_START;
        break;
    case EVENT_REFUSED:
        job->facts = *event->facts;
        enter(step, JOB_ENDED, event->now);
        break;
    case EVENT_SIGNALLED:
        if (!is_told_to_stop(job, event) && event->signal != SIGQUIT)
            break;
        note_stop_signal(job, event);
        job->facts.wait_status = W_EXITCODE(0, event->signal);
        enter(step, JOB_ENDED, event->now);
        break;
    case EVENT_KILLED:
    case EVENT_KILLED_IDLE:
        facts_add_stop(&job->facts, STOP_KILL);
        job->facts.wait_status = W_EXITCODE(0, SIGTERM);
        enter(step, JOB_ENDED, event->now);
        break;
    default:
        break;
    }
}

static void end_command(JobStep *step, const JobEvent *event)
{
    Job *job = &step->job;
    note_command_end(job, event);
    /* Parking may be the cause, as with a timeout, so the job gets one more run. */
    if (job->policy.yields && !job->policy.has_failed_while_parked &&
        (job->is_parked || event->follows_move) && job->facts.stop == STOP_NONE &&
        wait_status_is_fault(event->wait_status, event->host_lacked_memory)) {
        job->facts.failed_while_parked = job->policy.has_failed_while_parked = true;
        stop(step, STOP_PREEMPTION, event->now);
        return;
    }
    enter(step, JOB_LEFTOVERS, event->now);
    job->active_at = event->now;
    step->actions |= ACTION_COUNT;
}

/* The events that mean the same whether or not the command still runs. */
static void step_alive(JobStep *step, const JobEvent *event)
{
    switch (event->kind) {
    case EVENT_KILLED:
    case EVENT_KILLED_IDLE:
        facts_add_stop(&step->job.facts, STOP_KILL);
        terminate(step, event->grace, event->now);
        break;
    case EVENT_PREEMPTED:
        preempt(step, event->now);
        break;
    case EVENT_TIMER:
        if (event->now >= step->job.limit_at)
            reach_limit(step, event->now);
        break;
    default:
        break;
    }
}

static void step_running(JobStep *step, const JobEvent *event)
{
    Job *job = &step->job;
    switch (event->kind) {
    case EVENT_REFUSED: /* it could not be started after all */
        job->facts = *event->facts;
        job->command_runs = false;
        nothing_is_left(step, event->now);
        break;
    case EVENT_COMMAND_ENDED:
        end_command(step, event);
        break;
    case EVENT_EXIT_HANGS:
        end_lease(step);
        break;
    case EVENT_SIGNALLED:
        if (is_told_to_stop(job, event))
            note_stop_signal(job, event);
        if (is_told_to_stop(job, event) && job->policy.ends_at_signal)
            terminate(step, job->policy.grace, event->now);
        else if (!event->has_reached_job)
            step->actions |= ACTION_FORWARD_SIGNAL;
        break;
    default:
        step_alive(step, event);
        break;
    }
}

static void note_background_end(Job *job, const JobEvent *event)
{
    bool was_dismissed = exit_status_of(event->wait_status) == 128 + SIGTERM &&
                         event->now - job->entered_at < LAST_ACT;
    if (!job->facts.background_status && !was_dismissed)
        job->facts.background_status = event->wait_status;
}

static void await_leftovers(JobStep *step, const JobEvent *event)
{
    Job *job = &step->job;
    int64_t waited = event->now - job->entered_at;
    if (!job->has_shown_leftovers)
        step->actions |= ACTION_SHOW_LEFTOVERS;
    job->has_shown_leftovers = true;
    if (!job->has_reported_leftovers && waited >= BEFORE_REPORTING) {
        step->actions |= ACTION_REPORT_LEFTOVERS;
        job->has_reported_leftovers = true;
    }
    if (event->is_active)
        job->active_at = event->now;
    /* The GPU is freed, but the job has no result until they have ended. */
    if (event->now - job->active_at >= QUIET_TIME)
        end_lease(step);
    /* Ever more rarely, since a process can turn out to be an agent. */
    job->count_at =
        event->now + smaller(RECOUNT + waited / 2, job->holds_lease ? LONGEST_RECOUNT : MINUTE);
}

static void count_leftovers(JobStep *step, const JobEvent *event)
{
    Job *job = &step->job;
    Cleanup cleanup = job->policy.cleanup;
    if (event->processes && cleanup != CLEANUP_AFTER_COMMAND) {
        await_leftovers(step, event);
    } else if (event->processes + event->agents && cleanup != CLEANUP_NEVER) {
        job->facts.leftovers_ended = event->processes + event->agents;
        terminate(step, job->policy.grace, event->now);
    } else {
        nothing_is_left(step, event->now);
    }
}

static void step_leftovers(JobStep *step, const JobEvent *event)
{
    Job *job = &step->job;
    switch (event->kind) {
    case EVENT_COUNTED:
        count_leftovers(step, event);
        break;
    case EVENT_BACKGROUND_ENDED:
        if (job->policy.cleanup != CLEANUP_AFTER_COMMAND)
            note_background_end(job, event);
        break;
    case EVENT_SIGNALLED:
        if (!is_told_to_stop(job, event))
            break;
        note_stop_signal(job, event);
        terminate(step, job->policy.grace, event->now);
        break;
    case EVENT_KILLED_IDLE:
        /* Only idle leftovers are ended, so the command's result stands. */
        job->facts.leftovers_ended = 1;
        terminate(step, event->grace, event->now);
        break;
    default:
        step_alive(step, event);
        break;
    }
}

static void kill_all(JobStep *step, int64_t now)
{
    enter(step, JOB_KILLING, now);
    step->job.leave_at = now + KILL_ALLOWANCE;
    step->actions |= ACTION_KILL | ACTION_COUNT;
}

static void count_ending(JobStep *step, const JobEvent *event)
{
    Job *job = &step->job;
    int left = event->processes + event->agents;
    bool gives_up = job->state == JOB_KILLING && event->now >= job->leave_at;
    if ((left || job->command_runs) && !gives_up) {
        job->count_at = event->now + RECOUNT;
        return;
    }
    job->facts.survivors = left;
    if (job->command_runs)
        job->facts.wait_status = W_EXITCODE(0, SIGKILL);
    job->command_runs = false;
    nothing_is_left(step, event->now);
}

/* Once the command has run to its end, only what would have cut it off overrules that. */
static void note_late_signal(Job *job, const JobEvent *event)
{
    bool overrules =
        job->facts.stop != STOP_NONE || event->is_from_init || job->policy.expects_late_signal;
    if (overrules && is_told_to_stop(job, event))
        note_stop_signal(job, event);
}

/* For JOB_TERMINATING and JOB_KILLING. */
static void step_ending(JobStep *step, const JobEvent *event)
{
    Job *job = &step->job;
    switch (event->kind) {
    case EVENT_COMMAND_ENDED:
        note_command_end(job, event);
        step->actions |= ACTION_COUNT;
        break;
    case EVENT_COUNTED:
        count_ending(step, event);
        break;
    case EVENT_SIGNALLED:
        note_late_signal(job, event);
        if (event->signal == SIGINT &&
            job->state == JOB_TERMINATING) /* a second Ctrl-C means now */
            kill_all(step, event->now);
        break;
    case EVENT_KILLED:
    case EVENT_KILLED_IDLE:
        if (event->kind == EVENT_KILLED || job->facts.stop != STOP_NONE)
            facts_add_stop(&job->facts, STOP_KILL);
        if (job->state == JOB_TERMINATING)
            job->leave_at = smaller(job->leave_at, event->now + event->grace);
        break;
    case EVENT_TIMER:
        if (job->state == JOB_KILLING) /* again, for what has been forked meanwhile */
            step->actions |= ACTION_KILL | ACTION_COUNT;
        else if (event->now >= job->leave_at)
            kill_all(step, event->now);
        break;
    default:
        break;
    }
}

static void step_settling(JobStep *step, const JobEvent *event)
{
    if (event->kind == EVENT_SIGNALLED)
        note_late_signal(&step->job, event);
    if (event->now >= step->job.leave_at)
        enter(step, JOB_ENDED, event->now);
}

static void step_in_state(JobStep *step, const JobEvent *event)
{
    switch (step->job.state) {
    case JOB_WAITING:
        step_waiting(step, event);
        break;
    case JOB_RUNNING:
        step_running(step, event);
        break;
    case JOB_LEFTOVERS:
        step_leftovers(step, event);
        break;
    case JOB_TERMINATING:
    case JOB_KILLING:
        step_ending(step, event);
        break;
    case JOB_SETTLING:
        step_settling(step, event);
        break;
    case JOB_ENDED:
        break;
    }
}

bool job_has_processes(JobState state)
{
    return state >= JOB_RUNNING && state <= JOB_KILLING;
}

JobStep job_step(const Job *job, const JobEvent *event)
{
    JobStep step = {.job = *job};
    Job *next = &step.job;
    if (event->kind == EVENT_LEASE_ENDED) {
        end_lease(&step);
    } else if (event->kind == EVENT_MOVED && job_has_processes(job->state)) {
        next->is_parked = event->is_parked;
        next->limit_at = event->limit_at;
        next->facts.time_limit = larger(next->facts.time_limit, event->time_limit);
    } else if (event->kind == EVENT_BACKGROUND_FAILED && job_has_processes(job->state)) {
        if (!next->facts.background_status)
            next->facts.background_status = event->wait_status;
    } else {
        step_in_state(&step, event);
    }
    if (event->kind == EVENT_TIMER && event->now >= next->count_at) {
        next->count_at = FOREVER;
        step.actions |= ACTION_COUNT;
    }
    if (next->policy.ends_with_lease && job_has_processes(next->state) && !next->holds_lease) {
        next->command_runs = false;
        enter(&step, JOB_ENDED, event->now);
        step.actions &= ~(unsigned)ACTION_COUNT;
    }

    ASSERT(job_has_processes(next->state) || (!next->holds_lease && !next->command_runs));
    ASSERT(next->state != JOB_RUNNING || next->command_runs);
    ASSERT(next->state != JOB_LEFTOVERS || !next->command_runs);
    ASSERT(job->state != JOB_ENDED || (next->state == JOB_ENDED && !step.actions));
    return step;
}

int64_t job_next_timer(const Job *job)
{
    bool has_limit = job->state == JOB_RUNNING || job->state == JOB_LEFTOVERS;
    return smaller(has_limit ? job->limit_at : FOREVER, smaller(job->count_at, job->leave_at));
}

const char *job_state_name(JobState state)
{
    static const char *const names[] = {
        [JOB_WAITING] = "waiting",     [JOB_RUNNING] = "running",
        [JOB_LEFTOVERS] = "leftovers", [JOB_TERMINATING] = "terminating",
        [JOB_KILLING] = "killing",     [JOB_SETTLING] = "settling",
        [JOB_ENDED] = "ended"};
    return names[state];
}

const char *job_event_name(EventKind kind)
{
    static const char *const names[] = {[EVENT_GRANTED] = "granted",
                                        [EVENT_REFUSED] = "refused",
                                        [EVENT_COMMAND_ENDED] = "command ended",
                                        [EVENT_BACKGROUND_ENDED] = "background ended",
                                        [EVENT_BACKGROUND_FAILED] = "background failed",
                                        [EVENT_COUNTED] = "counted",
                                        [EVENT_EXIT_HANGS] = "exit hangs",
                                        [EVENT_SIGNALLED] = "signalled",
                                        [EVENT_KILLED] = "killed",
                                        [EVENT_KILLED_IDLE] = "killed idle",
                                        [EVENT_PREEMPTED] = "preempted",
                                        [EVENT_MOVED] = "moved",
                                        [EVENT_LEASE_ENDED] = "lease ended",
                                        [EVENT_TIMER] = "timer"};
    return names[kind];
}
