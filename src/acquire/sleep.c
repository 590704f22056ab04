/* How a waiter sleeps. Those at the front watch everything that could free a card; those further
 * back watch one waiter ahead of them, so that a long queue costs next to nothing. */
#include "acquire/acquirer.h"
#include "base/files.h"
#include "lease/bell.h"

#include <errno.h>
#include <poll.h>

enum { MOST_WATCHED = 64 };

#define ALERT_TIME SECOND
#define WHILE_SETTLING (2 * MILLISECOND)
#define WITHOUT_EVENTS (20 * MILLISECOND)
#define WHILE_BUSY (250 * MILLISECOND)
#define AT_REST SECOND
#define LONGEST_DOZE (30 * SECOND)

typedef struct {
    struct pollfd fds[MOST_WATCHED];
    nfds_t count;
    nfds_t borrowed; /* the first ones, which are not ours to close */
    bool incomplete; /* something could end without an event */
    bool missed;     /* something has ended already */
} Watch;

static void watch_fd(Watch *watch, int fd, short events)
{
    watch->fds[watch->count++] = (struct pollfd){.fd = fd, .events = events};
}

static void watch_process(Watch *watch, pid_t pid)
{
    int fd = watch->count < MOST_WATCHED ? process_open(pid) : -1;
    if (fd >= 0)
        watch_fd(watch, fd, POLLIN);
    else if (watch->count < MOST_WATCHED && errno == ESRCH)
        watch->missed = true;
    else
        watch->incomplete = true;
}

/* Returns whether anything happened. */
static bool watch_until(Watch *watch, int64_t until)
{
    return watch->missed || poll(watch->fds, watch->count, clock_milliseconds_until(until)) != 0;
}

static void watch_close(Watch *watch)
{
    for (nfds_t i = watch->borrowed; i < watch->count; i++)
        close_fd(&watch->fds[i].fd);
}

/* The waiter that is FRONT_DEPTH places ahead of this one among those that precede it, or NULL.
 * This one cannot be at the front until that one has gone. */
static const Lease *find_leader(Acquirer *acquirer, int *ahead)
{
    Store *store = &acquirer->session->store;
    PlanInput input = acquirer_input(acquirer);
    const Lease *leader = NULL;
    *ahead = 0;
    for (size_t i = store->live_count; i-- > 0;) {
        const Lease *waiter = store->live[i];
        if (waiter->state != LEASE_WAITING || waiter_is_passed_over(&input, waiter) ||
            !lease_precedes(waiter, &acquirer->record.lease))
            continue;
        if (!leader && *ahead + 1 >= FRONT_DEPTH && !store_still_waits(store, waiter))
            continue;
        if (++*ahead >= FRONT_DEPTH && !leader)
            leader = waiter;
    }
    return leader;
}

/* Sleeps until the leader leaves the queue, with no driver and no bell. False if the request is too
 * near the front for that. */
static bool doze(Acquirer *acquirer, Watch *watch, int64_t until)
{
    int ahead;
    bool restful = acquirer->decided && acquirer->decision.verdict != VERDICT_BEHIND &&
                   (acquirer->reason[0] || !acquirer->observer.on_wait);
    if (acquirer->observer.watched || !restful || acquirer->ticket.fd < 0)
        return false;
    const Lease *leader = find_leader(acquirer, &ahead);
    int leader_socket = leader ? waiter_socket_watch(leader->id) : -1;
    if (leader_socket < 0)
        return false;
    watch_fd(watch, leader_socket, 0);
    close_fd(&acquirer->bell);
    driver_close(&acquirer->session->driver);
    /* No event tells of a leader that was stopped, or of a folder that was deleted. */
    int64_t round = smaller(ahead * WHILE_BUSY, LONGEST_DOZE);
    while (!watch_until(watch, smaller(clock_now() + round, until)) && clock_now() < until &&
           lease_file_is_published(&acquirer->ticket) &&
           store_still_waits(&acquirer->session->store, leader))
        ;
    return true;
}

static void watch_obstacles(const Acquirer *acquirer, Watch *watch)
{
    const Lease *self = &acquirer->record.lease;
    PlanInput input = acquirer_input(acquirer);
    for (size_t i = 0; i < input.lease_count; i++) {
        const Lease *lease = input.leases[i];
        bool counts = lease->gpus & self->gpus || lease->uid == self->uid;
        if (lease->state == LEASE_WAITING ? lease != acquirer->decision.blocker : !counts)
            continue;
        if (lease->kept_by == KEPT_BY_PROCESS)
            watch_process(watch, lease->pid);
        else if (lease->kept_by != KEPT_BY_DEADLINE)
            watch->incomplete = true;
    }
    for (int i = 0; acquirer->decided && i < input.process_count; i++) {
        const GpuProcess *process = &input.processes[i];
        if (gpus_have(self->gpus, process->gpu) && process->role == ROLE_WORK && !process->lease &&
            process->life == LIFE_RUNNING)
            watch_process(watch, process->pid);
    }
}

/* When to look again if no event comes. Soon while a job is ending or events may be missed, four
 * times a second while only the driver can tell that a card is free, and else once a second; but
 * never after a lease's deadline or the end of `patience`. */
static int64_t next_look(const Acquirer *acquirer, const Watch *watch, bool at_front, bool asking)
{
    int64_t now = clock_now();
    int64_t pause = AT_REST;
    if (acquirer->unsettled && (now < acquirer->alert_until || now >= acquirer->deadline))
        pause = at_front ? WHILE_SETTLING : WITHOUT_EVENTS;
    else if (at_front && (watch->incomplete || acquirer->bell < 0))
        pause = WITHOUT_EVENTS * (asking ? 5 : 1);
    else if ((at_front && asking) || now < acquirer->alert_until || now < acquirer->explain_at)
        pause = WHILE_BUSY;
    int64_t next = now + pause;
    const Store *store = &acquirer->session->store;
    for (size_t i = 0; i < store->live_count; i++)
        if (store->live[i]->until)
            next = smaller(next, store->live[i]->until);
    const int64_t moments[] = {acquirer->ask_at, acquirer->decision.passes_at};
    for (size_t i = 0; i < LENGTH(moments); i++)
        if (moments[i] > now)
            next = smaller(next, moments[i]);
    return next;
}

static void stay_awake(Acquirer *acquirer, Watch *watch, int64_t until)
{
    Session *session = acquirer->session;
    bool at_front = acquirer->decision.own_ahead < FRONT_DEPTH;
    bool asking = acquirer_unleased_gpus(acquirer) & acquirer->record.lease.gpus;
    watch_fd(watch, acquirer->bell, 0);
    watch->borrowed++;
    watch_obstacles(acquirer, watch);
    /* Starting the driver takes longer than a hand-over may, so the front keeps it ready. A failure
     * here is reported when a reading is next needed. */
    Error ignored;
    if (at_front && !driver_is_warm(&session->driver) && !acquirer->warming_failed)
        acquirer->warming_failed = !session_read_driver(session, EVERY_GPU, 0, &ignored);
    else if (!at_front && !asking)
        driver_close(&session->driver);
    if (watch_until(watch, smaller(next_look(acquirer, watch, at_front, asking), until)))
        acquirer->alert_until = clock_now() + ALERT_TIME;
}

void acquire_sleep(Acquirer *acquirer, int wake, int64_t until)
{
    Watch watch = {.borrowed = 1};
    watch_fd(&watch, wake, POLLIN);
    if (acquirer->deadline > clock_now() || !acquirer->unsettled)
        until = smaller(until, acquirer->deadline);
    if (!doze(acquirer, &watch, until))
        stay_awake(acquirer, &watch, until);
    watch_close(&watch);
}
