/* What a supervisor hears: signals, its caller, the ends of its children, and `gpuset kill`. */
#include "base/files.h"
#include "host/container_processes.h"
#include "host/helpers.h"
#include "host/memory.h"
#include "supervisor/supervisor.h"

#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define JUST_AFTER_A_MOVE (2 * SECOND)

typedef enum { SENDER_OTHER, SENDER_INIT, SENDER_JOB } Sender;

static Sender identify_sender(const Supervisor *self, pid_t pid)
{
    if (process_is_init(pid))
        return SENDER_INIT;
    return self->spec && process_is_below_supervisor(pid, getpid()) ? SENDER_JOB : SENDER_OTHER;
}

static void hear_kill(Supervisor *self)
{
    spool_reload(self->entry);
    const Entry *entry = &self->entry->entry;
    int64_t grace =
        entry->grace ? smaller(entry->grace, 365 * DAY / MILLISECOND) * MILLISECOND : DEFAULT_GRACE;
    EventKind kind = entry->cancelled ? EVENT_KILLED : EVENT_KILLED_IDLE;
    if (entry->cancelled || entry->cleanup)
        supervisor_handle(self, (JobEvent){.kind = kind, .grace = grace});
    /* In case the supervisor does not live to record the result. */
    if (self->job.facts.stop == STOP_KILL && !entry->cancelled)
        spool_amend(self->entry, &(Entry){.cancelled = true});
}

/* A script's commands with & inherit an ignored SIGINT, so that its Ctrl-C does not stop them. */
static bool job_ignores_interrupt(Supervisor *self)
{
    if (is_line(self) || !signal_is_ignored(SIGINT))
        return false;
    Members members = members_find(&self->tree, NULL);
    bool is_caught = process_list_catches(&members.work, SIGINT);
    members_free(&members);
    return !is_caught;
}

static void pass_signal_to_job(Supervisor *self, int signal, Sender sender, bool has_reached_job)
{
    /* A script may end its own helpers with `kill 0`, which does not stop the job. */
    if (sender == SENDER_JOB)
        return;
    if (signal == SIGINT && job_ignores_interrupt(self))
        return;
    /* While the job waits, nothing else would show the shell a Ctrl-Z. */
    if (self->job.state == JOB_WAITING && signal == SIGTSTP && !is_line(self))
        caller_send(self->caller, &(CallerMessage){.kind = SUPERVISOR_STOPPED, .signal = signal});
    if (self->is_attending && (signal == SIGINT || signal == SIGTERM))
        moves_note_signal(&self->moves);
    bool was_shut_down = self->job.facts.stop == STOP_SHUTDOWN;
    supervisor_handle(self, (JobEvent){.kind = EVENT_SIGNALLED,
                                       .signal = signal,
                                       .is_from_init = sender == SENDER_INIT,
                                       .has_reached_job = has_reached_job});
    /* At once, since the init system may kill the supervisor before the job has ended. */
    if (!was_shut_down && self->job.facts.stop == STOP_SHUTDOWN)
        spool_amend(self->entry, &(Entry){.shutdown = true});
}

/* Beside a job, only a shutdown that finds the job still running means anything. */
static void hear_signal_beside(Supervisor *self, int signal, Sender sender)
{
    const Lease *lease = &self->held.record.lease;
    if (signal == SIGTERM && sender == SENDER_INIT && self->job.state == JOB_RUNNING &&
        process_lives(lease->pid, lease->start))
        pass_signal_to_job(self, signal, sender, true);
}

static void hear_signal(Supervisor *self, const struct signalfd_siginfo *info, bool job_is_new)
{
    int signal = (int)info->ssi_signo;
    bool is_from_terminal = info->ssi_code == SI_KERNEL;
    if (signal == SIGIO) {
        self->folder_has_changed = true;
    } else if (signal == SIGNAL_TO_READ_ENTRY) {
        if (self->spec)
            hear_kill(self);
    } else if (signal == SIGNAL_OF_BACKGROUND_FAILURE && is_line(self)) {
        supervisor_handle(
            self, (JobEvent){.kind = EVENT_BACKGROUND_FAILED, .wait_status = W_EXITCODE(1, 0)});
    } else if (signal != SIGCHLD && (pid_t)info->ssi_pid != getpid()) {
        Sender sender =
            is_from_terminal ? SENDER_OTHER : identify_sender(self, (pid_t)info->ssi_pid);
        /* With a caller, a signal that comes directly was sent to the whole process group. systemd
         * signals every process too, and a second TERM would make some programs give up saving. */
        bool is_for_all =
            is_from_terminal || process_is_systemd((pid_t)info->ssi_pid) || self->caller >= 0;
        if (self->spec)
            pass_signal_to_job(self, signal, sender, is_for_all && !job_is_new);
        else
            hear_signal_beside(self, signal, sender);
    }
}

static void hear_caller(Supervisor *self)
{
    CallerMessage message;
    ssize_t length = -1;
    while (self->caller >= 0 &&
           (length = recv(self->caller, &message, sizeof message, MSG_DONTWAIT)) > 0)
        pass_signal_to_job(self, message.signal, identify_sender(self, message.pid), false);
    if (length != 0)
        return;
    /* A job that nobody waits for any more does not start. Most that run go on. */
    if (self->command && !is_line(self) && launch_dies_with_gpuset(&self->launch))
        kill(self->command, SIGKILL);
    if (self->job.state == JOB_WAITING && !is_line(self))
        supervisor_handle(self, (JobEvent){.kind = EVENT_SIGNALLED, .signal = SIGTERM});
    supervisor_lose_caller(self);
}

void supervisor_hear_signals(Supervisor *self, bool job_is_new)
{
    struct signalfd_siginfo info;
    while (read(self->signals, &info, sizeof info) == sizeof info)
        hear_signal(self, &info, job_is_new);
    hear_caller(self);
}

static void hear_command(Supervisor *self, int status)
{
    if (WIFSTOPPED(status)) {
        /* The shell watches the caller, and not the job. */
        if (WSTOPSIG(status) != SIGSTOP && !is_line(self) && getpgid(self->command) == getpgrp())
            caller_send(self->caller,
                        &(CallerMessage){.kind = SUPERVISOR_STOPPED, .signal = WSTOPSIG(status)});
        return;
    }
    self->command = 0;
    if (self->launch_failure->kind != ERROR_NONE && self->job.state == JOB_RUNNING) {
        JobFacts refusal = facts_of_error(self->launch_failure);
        supervisor_handle(self, (JobEvent){.kind = EVENT_REFUSED, .facts = &refusal});
        return;
    }
    bool lacked_memory = exit_status_of(status) == 128 + SIGKILL && self->is_attending &&
                         host_oom_kills() > self->oom_kills;
    if (self->job.command_runs) /* else it has survived SIGKILL for long, and was given up */
        supervisor_handle(self, (JobEvent){.kind = EVENT_COMMAND_ENDED,
                                           .wait_status = status,
                                           .host_lacked_memory = lacked_memory,
                                           .follows_move = self->moves.touched_at &&
                                                           clock_now() - self->moves.touched_at <
                                                               JUST_AFTER_A_MOVE});
}

/* `kill --orphans` ends processes of a job with no word to its supervisor, but for the entry. */
static bool was_ended_as_orphan(Supervisor *self, int status)
{
    if (!status || wait_status_is_fault(status, false))
        return false;
    spool_reload(self->entry);
    return self->entry->entry.cleanup;
}

/* The command's status is gone once it is reaped, so the caller learns it first, in case the
 * supervisor is killed. Returns whether the command has ended or stopped. */
static bool forewarn_caller(const Supervisor *self)
{
    siginfo_t change = {0};
    waitid(P_PID, (id_t)self->command, &change, WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
    if (!change.si_pid)
        return false;
    int status = change.si_code == CLD_EXITED ? W_EXITCODE(change.si_status, 0)
                                              : W_EXITCODE(0, change.si_status);
    /* A command that is being ended may exit with 0, which must not pass for the job's success. */
    if (change.si_code != CLD_STOPPED && self->job.facts.stop == STOP_NONE)
        caller_send(self->caller,
                    &(CallerMessage){.kind = SUPERVISOR_FORESEES, .wait_status = status});
    return true;
}

/* Returns whether a process of the job has ended. */
static bool reap_one(Supervisor *self, pid_t pid)
{
    Process process = {0};
    if (pid != self->command)
        process_read(pid, &process);
    else if (!is_line(self) && !forewarn_caller(self))
        return false;
    int status = 0;
    if (waitpid(pid, &status, WNOHANG | WUNTRACED) <= 0)
        return false;
    if (pid == self->command) {
        hear_command(self, status);
        return false; /* that has led to a count already */
    }
    if (WIFSTOPPED(status) || process_is_helper(&process))
        return false;
    if (!process_is_agent(&process) && !process_worked_for_runtime(&process) &&
        !was_ended_as_orphan(self, status))
        supervisor_handle(self, (JobEvent){.kind = EVENT_BACKGROUND_ENDED, .wait_status = status});
    return true;
}

bool supervisor_reap(Supervisor *self)
{
    bool has_reaped = false;
    /* The command first, since what it has left behind counts only after its end. */
    if (self->command)
        reap_one(self, self->command);
    for (;;) {
        siginfo_t child = {0};
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) < 0 || !child.si_pid)
            return has_reaped;
        has_reaped |= reap_one(self, child.si_pid);
    }
}

void supervisor_hear(Supervisor *self)
{
    /* Signals first, since one of them may be why the job has ended. */
    supervisor_hear_signals(self, false);
    if (supervisor_reap(self) && self->spec && !self->job.command_runs)
        supervisor_act(self, ACTION_COUNT, NULL);
}
