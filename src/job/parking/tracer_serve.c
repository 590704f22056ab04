/* The tracer's own process. */
#include "base/child.h"
#include "base/clock.h"
#include "base/files.h"
#include "host/bystanders.h"
#include "host/threads.h"
#include "job/parking/traced.h"
#include "job/parking/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define WHILE_PAUSED (50 * MILLISECOND)
#define WHILE_UNBLOCKING (2 * MILLISECOND)
#define BETWEEN_RETRIES (200 * MILLISECOND)

typedef struct {
    Traced traced;
    TracerOrder order;
    int64_t looked_at;
    int64_t processor_time; /* of the whole process, at that look */
} Tracer;

static int64_t processor_time_of(pid_t pid)
{
    clockid_t clock;
    struct timespec time = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* A paused thread may hold a lock that the driver's thread needs, such as malloc's. Then they all
 * run until that is past. They also run to take a signal that is meant to end the process. */
static void unblock_move(Tracer *self)
{
    Traced *traced = &self->traced;
    int64_t before = self->processor_time;
    self->processor_time = processor_time_of(traced->process.pid);
    ThreadPlace place;
    bool waits_for_lock =
        thread_read_place(traced->driver_thread, &place) && place.system_call == SYS_futex;
    if ((waits_for_lock && self->processor_time == before) ||
        process_is_told_to_end(&traced->process))
        traced_resume(traced, false);
    else if (!waits_for_lock && !traced->is_paused)
        traced_pause(traced);
}

static int64_t next_look(const Tracer *self)
{
    if (self->order == TRACER_PAUSE && !self->traced.is_leaving)
        return self->looked_at + (self->traced.is_paused ? WHILE_PAUSED : WHILE_UNBLOCKING);
    return self->traced.stopped_count ? self->looked_at + BETWEEN_RETRIES : FOREVER;
}

static void look(Tracer *self)
{
    self->looked_at = clock_now();
    if (self->order == TRACER_PAUSE)
        unblock_move(self);
    else /* a stopped thread takes no signal, not even Ctrl-C */
        traced_resume(&self->traced, true);
}

static void obey(Tracer *self)
{
    char order;
    if (read(STDIN_FILENO, &order, 1) != 1 || self->traced.is_leaving)
        return;
    self->order = (TracerOrder)order;
    self->looked_at = clock_now();
    if (order == TRACER_PAUSE)
        traced_pause(&self->traced);
    else if (order == TRACER_RESUME)
        traced_resume(&self->traced, false);
    else
        traced_leave(&self->traced);
    write_all(STDOUT_FILENO, &order, 1);
}

/* Its other end stays open too, so that it is no error to have no watcher. */
static bool make_pipe(int fd, int end)
{
    int ends[2];
    return pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[end], fd) == fd;
}

_Noreturn void tracer_serve(const Vendor *vendor, const Process *process, pid_t driver_thread,
                            int report)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    child_withdraw(TRACER_NAME, STDIN_FILENO, report);

    Tracer self = {
        .traced = {.vendor = vendor, .process = *process, .driver_thread = driver_thread},
        .order = TRACER_RESUME};
    int stops = signalfd(-1, &signals, SFD_NONBLOCK);
    bool traces = stops >= 0 && make_pipe(STDIN_FILENO, 0) && make_pipe(STDOUT_FILENO, 1) &&
                  traced_attach(&self.traced);
    write_all(report, &(char){(char)(traces ? 0 : errno)}, 1);
    close(report);

    while (traces && traced_collect(&self.traced)) {
        struct pollfd watched[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                                   {.fd = stops, .events = POLLIN}};
        poll(watched, LENGTH(watched), clock_milliseconds_until(next_look(&self)));
        for (struct signalfd_siginfo stop; read(stops, &stop, sizeof stop) > 0;)
            ;
        obey(&self);
        if (clock_now() >= next_look(&self))
            look(&self);
    }
    _exit(EXIT_SUCCESS);
}
