#include "host/supervise.h"
#include "host/process.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_ALLOWANCE (10 * SECOND)
#define RECOUNT (50 * MILLISECOND)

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

/* Reaps all that has ended. `*job` becomes 0 once the job has. */
static void reap(pid_t *job, JobEnding *ending)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid != *job)
            continue;
        if (!WIFSTOPPED(status)) {
            ending->wait_status = status;
            *job = 0;
        } else if (WSTOPSIG(status) != SIGSTOP && getpgid(pid) == getpgrp()) {
            act_on_self(WSTOPSIG(status)); /* Ctrl-Z: the shell is watching us, not the job */
        }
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
    if (!has_children() || !process_list(&all))
        return 0;
    for (const Process *process = all.at; process < all.at + all.count; process++) {
        if (!is_jobs(supervisor, &all, process))
            continue;
        count++;
        if (signal)
            process_signal(process, signal);
        if (signal == SIGTERM && process->state == 'T')
            process_signal(process, SIGCONT);
    }
    free(all.at);
    /* One that forks and exits can slip between the listing and the reading, but not from wait. */
    return count || supervisor->bystander_count ? count : has_children();
}

static void end_descendants(const Supervisor *supervisor, pid_t job, int64_t grace,
                            JobEnding *ending)
{
    int left = signal_descendants(supervisor, SIGTERM);
    ending->leftovers = (int)larger(left - (job != 0), 0);
    int64_t kill_at = clock_now() + grace;
    while (left > 0 && clock_now() < kill_at + KILL_ALLOWANCE) {
        siginfo_t info;
        int signal = await_signal(supervisor, clock_now() + RECOUNT, &info) ? info.si_signo : 0;
        ending->late_term |= signal == SIGTERM;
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

JobEnding supervisor_wait(const Supervisor *supervisor, pid_t job, const Supervision *supervision)
{
    JobEnding ending = {0};
    int64_t limit = supervision->time_limit ? clock_now() + supervision->time_limit : FOREVER;
    while (job && !ending.timed_out && !ending.interrupted) {
        siginfo_t info;
        if (await_signal(supervisor, limit, &info)) {
            int signal = info.si_signo;
            if (supervision->stops_on_term &&
                (signal == SIGTERM || signal == SIGINT || signal == SIGHUP))
                ending.interrupted = true;
            else if (should_pass_on(&info, job))
                kill(job, signal);
        }
        reap(&job, &ending);
        ending.timed_out = job && clock_now() >= limit;
    }
    if (job || supervision->cleanup)
        end_descendants(supervisor, job, supervision->grace, &ending);
    return ending;
}
