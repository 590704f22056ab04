/* How a waiter sleeps. Lookouts, and the waiters at the front, watch everything that could free a
 * card. The others doze until a lookout nudges them, so that a long queue costs next to nothing. */
#include "acquire/acquirer.h"
#include "base/files.h"
#include "lease/bell.h"
#include "plan/calendar.h"

#include <errno.h>
#include <poll.h>

enum { MOST_WATCHED = 64 };

#define ALERT_TIME SECOND
#define WHILE_SETTLING (2 * MILLISECOND)
#define WITHOUT_EVENTS (20 * MILLISECOND)
#define WHILE_BUSY (250 * MILLISECOND)
#define AT_REST SECOND
#define BEHIND_LOOKOUTS (8 * SECOND)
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

/* The waiter that came FRONT_DEPTH places before this one among those that cover it. This one is no
 * lookout until that one has gone. */
typedef struct {
    const Lease *waiter;
    int socket; /* -1 if this one is a lookout */
    int ahead;  /* how many cover this one */
} Leader;

static Leader find_leader(Acquirer *acquirer)
{
    Store *store = &acquirer->session->store;
    PlanInput input = acquirer_input(acquirer);
    Leader leader = {.socket = -1};
    for (size_t i = acquirer->nudges < 0 ? 0 : store->live_count; i-- > 0;) {
        const Lease *waiter = store->live[i];
        if (waiter->state != LEASE_WAITING || waiter_is_passed_over(&input, waiter) ||
            !waiter_covers(waiter, &acquirer->record.lease))
            continue;
        if (!leader.waiter && leader.ahead + 1 >= FRONT_DEPTH && !store_still_waits(store, waiter))
            continue;
        if (++leader.ahead >= FRONT_DEPTH && !leader.waiter)
            leader.waiter = waiter;
    }
    /* Where that socket cannot be reached, as from another network namespace, neither can nudges.
     */
    if (leader.waiter)
        leader.socket = waiter_socket_watch(leader.waiter->id);
    return leader;
}

static bool may_doze(const Acquirer *acquirer)
{
    return !acquirer->observer.watched && acquirer->decided &&
           acquirer->decision.verdict != VERDICT_BEHIND && !acquirer->record.lease.clearing &&
           (acquirer->reason[0] || !acquirer->observer.on_wait) &&
           !front_has(&acquirer->front, &acquirer->record.lease);
}

/* Sleeps with no driver and no bell, until it is nudged or its leader leaves the queue. */
static void doze(Acquirer *acquirer, const Leader *leader, Watch *watch, int64_t until)
{
    close_fd(&acquirer->bell);
    driver_close(&acquirer->session->driver);
    /* Lookouts may be frozen where that does not show, so it looks for itself now and then. */
    until = smaller(until, clock_now() + 2 * SECOND * smaller(leader->ahead, 1000) * leader->ahead);
    /* No event tells of a leader that was stopped, or of a folder that was deleted. */
    int64_t round = smaller(leader->ahead * WHILE_BUSY, LONGEST_DOZE);
    while (!watch_until(watch, smaller(clock_now() + round, until)) && clock_now() < until &&
           lease_file_is_published(&acquirer->ticket) &&
           store_still_waits(&acquirer->session->store, leader->waiter))
        ;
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

/* How long to sleep if no event comes. Briefly while a job is ending or events may be missed, and a
 * quarter of a second while only the driver can tell that a card is free. */
static int64_t pause_for(const Acquirer *acquirer, const Watch *watch, bool is_lookout, bool asking)
{
    int64_t now = clock_now();
    bool is_next = acquirer->decision.place <= FRONT_DEPTH;
    if (acquirer->unsettled && (now < acquirer->alert_until || now >= acquirer->deadline))
        return is_next ? WHILE_SETTLING : WITHOUT_EVENTS;
    if (is_lookout && (watch->incomplete || acquirer->bell < 0))
        return WITHOUT_EVENTS * (asking ? 5 : 1);
    if ((is_lookout && asking) || now < acquirer->alert_until || now < acquirer->explain_at)
        return WHILE_BUSY;
    bool is_idle = !is_lookout && !acquirer->observer.watched && !acquirer->record.lease.clearing &&
                   acquirer->decision.verdict != VERDICT_BEHIND;
    return is_idle ? BEHIND_LOOKOUTS : AT_REST;
}

/* The next deadline of a lease, or the time to read the driver; or FOREVER. */
static int64_t next_moment(const Acquirer *acquirer, bool is_lookout)
{
    const Store *store = &acquirer->session->store;
    bool is_due = acquirer->ask_at > clock_now() && (is_lookout || !acquirer->decided);
    int64_t next = is_due ? acquirer->ask_at : FOREVER;
    for (size_t i = 0; i < store->live_count; i++)
        if (store->live[i]->until)
            next = smaller(next, store->live[i]->until);
    return next;
}

static void stay_awake(Acquirer *acquirer, bool is_lookout, Watch *watch, int64_t until)
{
    Session *session = acquirer->session;
    PlanInput input = acquirer_input(acquirer);
    bool at_front = front_has(&acquirer->front, &acquirer->record.lease) &&
                    acquirer->record.lease.gpus & ~gpus_drained(&input);
    bool asking = acquirer_gpus_to_read(acquirer) & acquirer->record.lease.gpus;
    if (is_lookout && acquirer_nudge_others(acquirer))
        until = smaller(until, clock_now() + WHILE_BUSY);
    watch_obstacles(acquirer, watch);
    /* Starting the driver takes longer than a hand-over may, so the front keeps it ready. A failure
     * here is reported when a reading is next needed. */
    Error ignored;
    if (at_front && !driver_is_warm(&session->driver) && !acquirer->warming_failed)
        acquirer->warming_failed = !session_read_driver(session, EVERY_GPU, READ_HEALTH, &ignored);
    else if (!at_front && !asking)
        driver_close(&session->driver);
    until = smaller(until, next_moment(acquirer, is_lookout));
    if (watch_until(watch,
                    smaller(clock_now() + pause_for(acquirer, watch, is_lookout, asking), until)))
        acquirer->alert_until = clock_now() + ALERT_TIME;
}

void acquire_sleep(Acquirer *acquirer, int wake, int64_t until)
{
    Leader leader = find_leader(acquirer);
    bool is_lookout = leader.socket < 0, dozes = !is_lookout && may_doze(acquirer);
    Watch watch = {0};
    watch_fd(&watch, wake, POLLIN);
    watch_fd(&watch, is_lookout ? -1 : acquirer->nudges, POLLIN);
    watch_fd(&watch, dozes ? -1 : acquirer->bell, 0);
    watch.borrowed = watch.count;
    watch_fd(&watch, leader.socket, 0);
    if (acquirer->deadline > clock_now() || !acquirer->unsettled)
        until = smaller(until, acquirer->deadline);
    if (dozes)
        doze(acquirer, &leader, &watch, until);
    else
        stay_awake(acquirer, is_lookout, &watch, until);
    watch_close(&watch);
    /* The lookout may have read the driver, and know better than a guess from the records. */
    if (!is_lookout && nudge_take(acquirer->nudges))
        acquirer->ask_at = clock_now() + (dozes ? 0 : WITHOUT_EVENTS);
}
