/* A watcher's readings of the driver. Only to park does it wait for one, since the lease may end
 * meanwhile. */
#include "job/watch.h"
#include <poll.h>

/* Less than the driver remembers a burst of work for. */
#define LONGEST_PAUSE (8 * SECOND)
#define WATCHERS_PATIENCE (15 * SECOND)

enum { ENERGY_EVERY = 4 /* it is the dearest call */ };

static void ask(Watch *watch)
{
    Session *session = watch->session;
    bool with_energy = watch->readings < ENERGY_EVERY || watch->readings % ENERGY_EVERY == 0;
    GpuSet gpus = snapshot_find_uuids(session->snapshot, watch->record.lease.uuids);
    Error ignored;
    /* The first reading only tells which the lease's cards are. */
    if (session_ask_driver(session, gpus,
                           READ_PROCESS_USE | READ_OTHER_USE | (with_energy ? READ_ENERGY : 0),
                           &ignored))
        watch->asked_at = clock_now();
    /* Doubled at each hang, since a helper that is stuck in the kernel stays for good. */
    watch->allowance = larger(2 * watch->allowance, session->config.driver_timeout);
    watch->read_at = clock_now() + watch->pause;
}

static void take_answer(Watch *watch)
{
    Session *session = watch->session;
    bool knew_cards = session->inventory;
    Error ignored;
    watch->asked_at = watch->allowance = 0;
    bool answered = session_collect_driver(session, &ignored);
    if (answered && !knew_cards) {
        watch->read_at = clock_now();
        return;
    }
    watch->pause = smaller(2 * watch->pause, answered ? LONGEST_PAUSE : 10 * MINUTE);
    if (answered && watch->record.lease.parking.lend)
        watch->pause = smaller(watch->pause, larger(watch->record.lease.parking.lend / 2, SECOND));
    watch->read_at =
        answered ? smaller(watch->read_at, clock_now() + LONGEST_PAUSE) : watch->read_at;
    if (!answered || !session_read_leases(session, SCAN_NO_WAITERS, &ignored))
        return;
    const Lease *lease = store_own_lease(&session->store, watch->record.lease.id);
    if (lease && !lease_is_away(lease))
        meter_read(&watch->meter, session, lease);
    watch->readings++;
}

void watch_take_readings(Watch *watch, bool answered)
{
    if (answered)
        take_answer(watch);
    if (watch->asked_at && clock_now() - watch->asked_at > watch->allowance) {
        driver_abandon(&watch->session->driver);
        watch->asked_at = 0;
    }
    if (!watch->asked_at && clock_now() >= watch->read_at && !lease_is_away(&watch->record.lease))
        ask(watch);
}

void watch_begin_metering(Watch *watch, const Lease *lease)
{
    int64_t peak_memory = watch->meter.peak_memory;
    meter_begin(&watch->meter, &watch->session->config, lease);
    watch->meter.peak_memory = lease->began ? peak_memory : UNKNOWN;
    watch->read_at = lease->since + SECOND;
    watch->pause = SECOND;
}

void watch_note_work(Watch *watch)
{
    meter_note_work(&watch->meter);
    watch->pause = SECOND;
    watch->read_at = clock_now() + SECOND;
}

/* Takes in the reading that is under way, or gives it up. */
static void settle(Watch *watch)
{
    struct pollfd answer = {.fd = watch->session->driver.helper.socket, .events = POLLIN};
    if (watch->asked_at &&
        poll(&answer, 1, clock_milliseconds_until(watch->asked_at + WATCHERS_PATIENCE)) > 0)
        take_answer(watch);
    if (watch->asked_at)
        driver_abandon(&watch->session->driver);
    watch->asked_at = 0;
}

bool watch_read_cards(Watch *watch, unsigned extras, Error *error)
{
    settle(watch);
    session_set_timeout(
        watch->session,
        (Timeout){.limit = smaller(watch->session->config.driver_timeout, WATCHERS_PATIENCE)});
    return session_read_driver(watch->session, EVERY_GPU, extras, error) &&
           session_read_leases(watch->session, SCAN_HOLDERS, error);
}

bool watch_read_use(Watch *watch)
{
    unsigned before = watch->readings;
    settle(watch);
    ask(watch);
    settle(watch);
    return watch->readings != before;
}
