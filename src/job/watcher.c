#include "job/watcher.h"
#include "base/files.h"
#include "host/bystanders.h"
#include "job/watch.h"
#include "lease/bell.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define TICK SECOND
#define WITHOUT_EVENTS (50 * MILLISECOND) /* before Linux 5.3 */

enum { WORD_RECORD, WORD_RECORDS_JOB, WORD_TELL, WORD_COUNT };

/* A stopped watcher would keep its lease's lock, so a timer continues it. By system calls, since
 * old C libraries have timers in a library of their own. */
static void continue_if_stopped(void)
{
    static int timer = -1;
    if (timer < 0)
        syscall(SYS_timer_create, CLOCK_MONOTONIC,
                &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT}, &timer);
    syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value.tv_sec = 2 * TICK / SECOND},
            NULL);
}

/* A shell that takes another lease leaves this one to a job, which then counts as left behind. */
static bool has_holder(const Watch *watch)
{
    const Lease *lease = &watch->record.lease;
    return !lease->pid ||
           (lease->pid == watch->holder.pid && process_lives(lease->pid, lease->start));
}

/* Returns whether the driver has answered. */
static bool sleep_on_events(Watch *watch, pid_t awaited, int nudges, int64_t until)
{
    struct pollfd events[] = {
        {.fd = watch->asked_at ? watch->session->driver.helper.socket : -1, .events = POLLIN},
        {.fd = nudges, .events = POLLIN},
        {.fd = awaited ? process_open(awaited) : -1, .events = POLLIN}};
    bool has_ended =
        awaited && events[2].fd < 0 && process_read(awaited, &(Process){0}) == PROCESS_GONE;
    until = smaller(until, clock_now() + (has_ended                     ? 0
                                          : awaited && events[2].fd < 0 ? WITHOUT_EVENTS
                                                                        : TICK));
    poll(events, LENGTH(events), clock_milliseconds_until(until));
    close_fd(&events[2].fd);
    nudge_take(nudges);
    return events[0].revents;
}

static bool leftovers_keep_lease(Watch *watch)
{
    const ProcessList *left = &watch->leftovers.processes;
    bool is_due = !watch->left_at || clock_now() >= watch_leftovers_due(watch) ||
                  (left->count && !process_lives(left->at->pid, left->at->start));
    return !is_due || watch_leftovers(watch);
}

/* Returns when the lease has been ended, or should be. */
static void follow(Watch *watch, int nudges)
{
    const Lease *lease = &watch->record.lease;
    for (bool answered = false; lease_file_is_published(&watch->file) &&
                                lease_read(&watch->file, watch->text, &watch->record);) {
        continue_if_stopped();
        if (lease->watcher != getpid() && !watch->left_at)
            lease_amend(&watch->file, &(Lease){.watcher = getpid()}, KEY(WATCHER), &(Error){0});
        bool attended = has_holder(watch);
        if ((lease->until && clock_now() >= lease->until) ||
            (!attended && !leftovers_keep_lease(watch)))
            return;
        watch_take_readings(watch, answered);
        int64_t until = smaller(watch->asked_at ? FOREVER : watch->read_at,
                                lease->until ? lease->until : FOREVER);
        const ProcessList *left = &watch->leftovers.processes;
        answered = attended ? sleep_on_events(watch, lease->pid, nudges, until)
                            : sleep_on_events(watch, left->count ? left->at->pid : 0, nudges,
                                              smaller(until, watch_leftovers_due(watch)));
    }
}

/* The same record becomes the reservation, so that no waiter can come between the two. */
static bool linger(Watch *watch)
{
    const Lease *lease = &watch->record.lease;
    int64_t now = clock_now();
    Error ignored;
    return lease->linger && lease_file_is_published(&watch->file) &&
           lease_amend(
               &watch->file,
               &(Lease){.kind = LEASE_RESERVATION, .since = now, .until = now + lease->linger},
               KEY(KIND) | KEY(PID) | KEY(START) | KEY(SINCE) | KEY(UNTIL) | KEY(LIMIT) |
                   KEY(GRACE) | KEY(WAITED) | KEY(LINGER),
               &ignored);
}

/* Only after the lease has ended, since the user's home may hang. */
static void record_end(const Watch *watch, bool adds_job)
{
    History history = history_of(watch->session);
    Entry end = {.peak_memory = watch->meter.peak_memory}, entry = {0};
    if (watch->signal) {
        end = entry_of_ending(&(JobEnding){.timed_out = true});
        end.peak_memory = watch->meter.peak_memory;
    }
    bool finishes = false;
    if (adds_job) {
        Entry begun = entry_of_lease(&watch->record.lease);
        entry_update(&entry, &begun);
        entry_update(&entry, &end);
    } else {
        history_amend(WATCHER_ENTRY, &end);
        finishes = history_read(WATCHER_ENTRY, &entry) && watch->left_at &&
                   !process_lives((pid_t)entry.pid, entry.start);
    }
    Entry rest = entry.state ? (Entry){0} : entry_of_unseen_end(&entry);
    rest.ended = entry.ended ? 0 : clock_epoch_ms();
    entry_update(&entry, &rest);
    if (adds_job)
        history_add(&history, &entry);
    else if (finishes)
        history_finish(&history, WATCHER_ENTRY, &rest);
    entry_free(&entry);
    dup2(STDIN_FILENO, WATCHER_ENTRY);
}

/* Returns whether the lease goes on as a reservation. */
static bool watch_lease(Watch *watch, int nudges, bool adds_job)
{
    const Lease *lease = &watch->record.lease;
    if (!lease_read(&watch->file, watch->text, &watch->record))
        return false;
    if (lease->kind == LEASE_RESERVATION)
        flock(watch->file.fd, LOCK_UN); /* only its deadline is to keep it */
    process_read(lease->pid, &watch->holder);
    watch->read_at = lease->since + SECOND;
    watch->pause = SECOND;
    meter_begin(&watch->meter, &watch->session->config, lease);
    follow(watch, nudges);
    meter_end(&watch->meter, smaller(clock_now(), lease->until ? lease->until : FOREVER));
    bool lingers = linger(watch);
    if (lingers)
        bell_ring(watch->file.folder);
    else
        lease_end(&watch->file);
    record_end(watch, adds_job && lease->kind == LEASE_JOB);
    return lingers;
}

void watcher_serve(Session *session, char *const *words, int word_count)
{
    prctl(PR_SET_NAME, WATCHER_NAME);
    if (fcntl(WATCHER_ENTRY, F_GETFD) < 0)
        dup2(STDIN_FILENO, WATCHER_ENTRY);
    Watch *watch = word_count >= WORD_COUNT && chdir("/") == 0 ? calloc(1, sizeof *watch) : NULL;
    if (!watch)
        return;
    watch->session = session;
    watch->tell = words[WORD_TELL];
    watch->file.fd = WATCHER_RECORD;
    watch->has_lock = true;
    COPY(watch->file.folder, session->config.state_dir);
    COPY(watch->file.name, words[WORD_RECORD]);
    session_set_timeout(session, (Timeout){.limit = TICK});
    char id[LEASE_ID_SIZE];
    snprintf(id, sizeof id, "%.*s", (int)strcspn(watch->file.name, "."), watch->file.name);
    int nudges = watcher_nudge_listen(id);
    while (watch_lease(watch, nudges, same(words[WORD_RECORDS_JOB], "records")))
        ;
    free(watch->leftovers.processes.at);
    free(watch);
}
