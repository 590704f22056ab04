#include "host/supervise.h"
#include "base/exec.h"
#include "host/bystanders.h"
#include "host/memory.h"
#include "host/process.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_ALLOWANCE (10 * SECOND)
#define RECOUNT (50 * MILLISECOND)
#define LAST_ACT (2 * SECOND)
#define BETWEEN_REVIEWS (2 * SECOND)

static bool has_children(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void supervisor_begin(Supervisor *supervisor)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigfillset(&supervisor->handled);
    for (size_t i = 0; i < LENGTH(faults); i++)
        sigdelset(&supervisor->handled, faults[i]);
    sigprocmask(SIG_BLOCK, &supervisor->handled, &supervisor->inherited_mask);
    /* While SIGCHLD is ignored, the kernel throws exit statuses away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL},
              &supervisor->inherited_child_action);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    ProcessList all = {0};
    supervisor->bystander_count = 0;
    if (has_children() && process_list(&all))
        for (size_t i = 0; i < all.count && supervisor->bystander_count < MOST_BYSTANDERS; i++)
            if (process_list_descends(&all, &all.at[i], getpid()))
                supervisor->bystanders[supervisor->bystander_count++] = all.at[i].pid;
    free(all.at);
}

void supervisor_leave(const Supervisor *supervisor)
{
    sigaction(SIGCHLD, &supervisor->inherited_child_action, NULL);
    sigprocmask(SIG_SETMASK, &supervisor->inherited_mask, NULL);
}

static void act_on_self(int signal)
{
    sigset_t one, before;
    sigemptyset(&one);
    sigaddset(&one, signal);
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(signal);
    sigprocmask(SIG_UNBLOCK, &one, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

void die_of(int signal)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* ours would overwrite the job's */
    prctl(PR_SET_DUMPABLE, 0);
    act_on_self(signal);
    _exit(128 + signal);
}

int exit_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

bool is_fault(int wait_status, int64_t oom_kills)
{
    int signal = exit_status_of(wait_status) - 128;
    return wait_status && signal != SIGHUP && signal != SIGINT && signal != SIGQUIT &&
           signal != SIGTERM && (signal != SIGKILL || host_oom_kills() > oom_kills);
}

int ending_status(const JobEnding *ending)
{
    int status = exit_status_of(ending->wait_status);
    return ending->timed_out                ? EXIT_TIME_LIMIT
           : ending->interrupted && !status ? 128 + SIGTERM
                                            : status;
}

static bool is_bystander(const Process *process)
{
    return process_is_watcher(process) || process_is_agent(process);
}

static void note_background_failure(JobEnding *ending, int wait_status)
{
    if (ending->wait_status != 0)
        return;
    ending->wait_status = wait_status;
    ending->background_failed = true;
}

/* `*job` becomes 0 once the job has ended. */
static void reap(pid_t *job, JobEnding *ending)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid != *job)
            continue;
        if (!WIFSTOPPED(status)) {
            ending->wait_status = status;
            *job = 0;
            return; /* what it left behind has statuses of its own */
        }
        if (WSTOPSIG(status) != SIGSTOP && getpgid(pid) == getpgrp())
            act_on_self(WSTOPSIG(status)); /* Ctrl-Z: the shell is watching us, not the job */
    }
}

/* Reaps the work that outlived the job's command. A script may end a server of its own as its last
 * act, so a TERM counts as a failure only if it came later. */
static void reap_background(int64_t command_ended, JobEnding *ending)
{
    for (siginfo_t info;
         info.si_pid = 0,
         waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid;) {
        Process process;
        int status = 0;
        process_read(info.si_pid, &process);
        waitpid(info.si_pid, &status, 0);
        bool dismissed =
            exit_status_of(status) == 128 + SIGTERM && clock_now() - command_ended < LAST_ACT;
        if (status != 0 && !dismissed && !is_bystander(&process))
            note_background_failure(ending, status);
    }
}

static bool await_signal(const Supervisor *supervisor, int64_t until, siginfo_t *info)
{
    int64_t left = smaller(larger(until - clock_now(), 0), DAY);
    struct timespec timeout = {.tv_sec = left / SECOND, .tv_nsec = left % SECOND};
    return sigtimedwait(&supervisor->handled, info, &timeout) > 0;
}

static bool is_jobs(const Supervisor *supervisor, const ProcessList *all, const Process *process)
{
    for (size_t i = 0; i < supervisor->bystander_count; i++)
        if (process->pid == supervisor->bystanders[i] ||
            process_list_descends(all, process, supervisor->bystanders[i]))
            return false;
    return process_list_descends(all, process, getpid());
}

/* Sends `signal`, unless 0, to every descendant, whatever its group or session. Counts them. */
static int signal_descendants(const Supervisor *supervisor, int signal)
{
    ProcessList all;
    int count = 0;
    bool watched = false;
    if (!has_children() || !process_list(&all))
        return 0;
    for (const Process *process = all.at; process < all.at + all.count; process++) {
        watched |= process->parent == getpid() && process_is_watcher(process);
        if (!is_jobs(supervisor, &all, process) || process_is_watcher(process))
            continue;
        count++;
        if (signal)
            process_signal(process, signal);
        if (signal == SIGTERM && process->state == 'T')
            process_signal(process, SIGCONT);
    }
    free(all.at);
    /* One that forks and exits can slip between the listing and the reading, but not from wait. */
    return count || watched || supervisor->bystander_count ? count : has_children();
}

static void end_descendants(const Supervisor *supervisor, pid_t job, int64_t grace,
                            JobEnding *ending)
{
    reap(&job, ending);
    int left = signal_descendants(supervisor, SIGTERM);
    ending->leftovers = (int)larger(left - (job != 0), 0);
    int64_t kill_at = clock_now() + grace;
    while (left > 0 && clock_now() < kill_at + KILL_ALLOWANCE) {
        siginfo_t info;
        int signal = await_signal(supervisor, clock_now() + RECOUNT, &info) ? info.si_signo : 0;
        ending->late_term |= signal == SIGTERM;
        ending->stepped_aside &= signal != SIGTERM && signal != SIGINT && signal != SIGHUP;
        if (signal == SIGINT) /* a second Ctrl-C means now */
            kill_at = smaller(kill_at, clock_now());
        reap(&job, ending);
        left = signal_descendants(supervisor, clock_now() >= kill_at ? SIGKILL : 0);
    }
    reap(&job, ending);
    ending->survivors = left;
    if (job)
        ending->wait_status = SIGKILL;
}

/* The job shares our process group, so what the terminal sends has reached it already. Only a
 * hang-up goes to the session's leader alone. */
static bool should_pass_on(const siginfo_t *info, pid_t job)
{
    if (info->si_code == SI_KERNEL)
        return info->si_signo == SIGHUP && getsid(0) == getpid();
    return info->si_signo != SIGCHLD && info->si_code <= 0 && info->si_pid != job;
}

/* The descendants that do the job's work. `one` gets the first. */
static int count_background(const Supervisor *supervisor, Process *one)
{
    ProcessList all;
    int count = 0;
    if (!has_children() || !process_list(&all))
        return 0;
    for (const Process *process = all.at; process < all.at + all.count; process++)
        if (process->parent == getpid() && is_jobs(supervisor, &all, process) &&
            !is_bystander(process) && count++ == 0)
            *one = *process;
    free(all.at);
    return count;
}

typedef struct {
    const Supervisor *supervisor;
    const Supervision *supervision;
    pid_t job; /* 0 once its command has ended */
    int64_t limit, review_at;
    int64_t spared_until; /* a job that its user is ending is not run again */
    int64_t told_to_stop_at;
    bool told_of_failure;
    JobEnding ending;
} Vigil;

static void hear_signal(Vigil *vigil, int64_t until)
{
    siginfo_t info;
    if (!await_signal(vigil->supervisor, smaller(until, smaller(vigil->limit, vigil->review_at)),
                      &info))
        return;
    int signal = info.si_signo;
    bool stops = signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
    if (stops)
        vigil->spared_until = clock_now() + DEFAULT_GRACE;
    if (signal == SIGTERM || signal == SIGINT) /* under nohup a HUP stops nothing */
        vigil->told_to_stop_at = clock_now();
    if (signal == SIGTERM)
        vigil->ending.ended_by = info.si_pid;
    if (stops && (vigil->supervision->stops_on_term || !vigil->job))
        vigil->ending.interrupted = true;
    else if (signal == STEP_ASIDE && vigil->supervision->yield_token)
        vigil->ending.interrupted = vigil->ending.stepped_aside =
            info.si_value.sival_int == vigil->supervision->yield_token &&
            clock_now() >= vigil->spared_until;
    else if (signal == BACKGROUND_FAILED && vigil->supervision->stops_on_term)
        vigil->told_of_failure = true;
    else if (vigil->job && should_pass_on(&info, vigil->job))
        kill(vigil->job, signal);
}

static bool has_timed_out(Vigil *vigil)
{
    const Supervision *supervision = vigil->supervision;
    int64_t now = clock_now();
    if (supervision->review && now >= smaller(vigil->limit, vigil->review_at)) {
        vigil->limit = larger(vigil->limit, supervision->review(supervision->lease));
        vigil->review_at = supervision->yield_token ? now + BETWEEN_REVIEWS : FOREVER;
    }
    return now >= vigil->limit;
}

static void await_command(Vigil *vigil, int64_t *lasting_at)
{
    while (vigil->job && !vigil->ending.timed_out && !vigil->ending.interrupted) {
        hear_signal(vigil, *lasting_at);
        reap(&vigil->job, &vigil->ending);
        vigil->ending.timed_out = vigil->job && has_timed_out(vigil);
        if (!vigil->job && vigil->ending.stepped_aside) /* it had ended by itself */
            vigil->ending.interrupted = vigil->ending.stepped_aside = false;
        if (vigil->job && vigil->supervision->on_lasting && clock_now() >= *lasting_at) {
            *lasting_at = FOREVER;
            vigil->supervision->on_lasting(vigil->supervision->context);
        }
    }
}

/* It looks again ever more rarely, since a process can turn out to be an agent. */
static void await_background(Vigil *vigil, int64_t lasting_at)
{
    const Supervision *supervision = vigil->supervision;
    JobEnding *ending = &vigil->ending;
    int64_t began = clock_now();
    for (bool told = !supervision->on_background; !ending->timed_out && !ending->interrupted;) {
        Process one;
        reap_background(began, ending);
        int count = count_background(vigil->supervisor, &one);
        siginfo_t ended = {0}; /* one that ended during the count may have left a child */
        waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
        if (count == 0 && !ended.si_pid)
            return;
        int64_t waited = clock_now() - began;
        if (count && supervision->on_lasting && clock_now() >= lasting_at) {
            lasting_at = FOREVER;
            supervision->on_lasting(supervision->context);
        }
        if (count && !told && waited > SECOND) {
            told = true;
            supervision->on_background(supervision->context, &one, count);
        }
        hear_signal(vigil, clock_now() + smaller(RECOUNT + waited / 2, MINUTE));
        ending->timed_out = has_timed_out(vigil);
    }
}

JobEnding supervisor_wait(const Supervisor *supervisor, pid_t job, const Supervision *supervision)
{
    int64_t now = clock_now(), lasting_at = supervision->on_lasting ? now + SECOND : FOREVER;
    Vigil vigil = {.supervisor = supervisor,
                   .supervision = supervision,
                   .job = job,
                   .limit = supervision->time_limit ? now + supervision->time_limit : FOREVER,
                   .review_at = supervision->yield_token && supervision->review
                                    ? now + BETWEEN_REVIEWS
                                    : FOREVER};
    JobEnding *ending = &vigil.ending;
    int64_t oom_kills = supervision->yield_token ? host_oom_kills() : UNKNOWN;
    await_command(&vigil, &lasting_at);
    /* A training takes a while to save its work; an interpreter that lives on was not stopped. */
    ending->cut_short = !vigil.job && !ending->wait_status && vigil.told_to_stop_at &&
                        clock_now() - vigil.told_to_stop_at < MINUTE;
    if (!vigil.job && supervision->yield_token && !ending->interrupted &&
        is_fault(ending->wait_status, oom_kills) && clock_now() >= vigil.spared_until &&
        supervision->is_parked(supervision->lease))
        ending->interrupted = ending->stepped_aside = ending->failed_parked = true;
    if (!vigil.job && supervision->awaits_background)
        await_background(&vigil, lasting_at);
    sigset_t failure;
    sigemptyset(&failure);
    sigaddset(&failure, BACKGROUND_FAILED);
    if (supervision->stops_on_term &&
        (sigtimedwait(&failure, NULL, &(struct timespec){0}) > 0 || vigil.told_of_failure))
        note_background_failure(ending, W_EXITCODE(EXIT_FAILURE, 0));
    if (vigil.job || supervision->cleanup || ending->interrupted)
        end_descendants(supervisor, vigil.job, supervision->grace, ending);
    return *ending;
}
