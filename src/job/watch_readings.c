/* A watcher's readings of the driver. It never waits for one, since the lease may end meanwhile. */
#include "job/watch.h"

/* Less than the driver remembers a burst of work for. */
#define LONGEST_PAUSE (8 * SECOND)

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
    watch->read_at =
        answered ? smaller(watch->read_at, clock_now() + LONGEST_PAUSE) : watch->read_at;
    if (!answered || !session_read_leases(session, SCAN_NO_WAITERS, &ignored))
        return;
    const Lease *lease = store_own_lease(&session->store, watch->record.lease.id);
    if (lease)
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
    if (!watch->asked_at && clock_now() >= watch->read_at)
        ask(watch);
}
