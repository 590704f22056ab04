/* The state of one watcher, shared by its files. */
#pragma once

#include "job/history.h"
#include "job/leftovers.h"
#include "job/meter.h"
#include "job/parking/moves.h"

struct Watch {
    Session *session;
    LeaseFile file;
    bool has_lock;
    char text[RECORD_SIZE + 1];
    Record record;    /* as it was last read */
    Process holder;   /* the process that the lease had at first */
    const char *tell; /* the owner's terminal or log, or "-" */
    Meter meter;

    /* The readings. */
    int64_t read_at, pause; /* the next is due then */
    int64_t asked_at, allowance;
    unsigned readings;

    /* Once the job's own process has gone. */
    int64_t left_at, active_at, looked_at;
    int64_t processor_time;
    Leftovers leftovers;
    int announcements;
    bool told;
    int signal; /* the last that was sent for the time limit, or 0 */

    Moves moves;
    int charge;      /* the lock that makes it the only watcher to move the job, or -1 */
    bool superseded; /* another has that lock, so this one goes and changes nothing */
};

/* watcher.c */
/* Amends the record, and reads it again. */
bool watch_amend(Watch *watch, const Lease *values, RecordKeys keys, Error *error);
/* Once `file` is a new record of its own making. */
bool watch_take_record(Watch *watch);
bool watch_take_charge(Watch *watch);

/* watch_readings.c: does what is due. `answered` if the driver's socket is readable. */
void watch_take_readings(Watch *watch, bool answered);
void watch_begin_metering(Watch *watch, const Lease *lease);
/* Its idle time counts anew. */
void watch_note_work(Watch *watch);
/* These two wait for the driver. The first reads every card, and then the leases that hold any. */
bool watch_read_cards(Watch *watch, unsigned extras, Error *error);
bool watch_read_use(Watch *watch);

/* watch_leftovers.c: looks at them anew, and returns whether they keep the lease. */
bool watch_leftovers(Watch *watch);
/* When to look again at the latest. */
int64_t watch_leftovers_due(const Watch *watch);
