/* The state of one watcher, shared by its files. */
#pragma once

#include "job/history.h"
#include "job/leftovers.h"
#include "job/meter.h"

typedef struct {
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
} Watch;

/* watch_readings.c: does what is due. `answered` if the driver's socket is readable. */
void watch_take_readings(Watch *watch, bool answered);

/* watch_leftovers.c: looks at them anew, and returns whether they keep the lease. */
bool watch_leftovers(Watch *watch);
/* When to look again at the latest. */
int64_t watch_leftovers_due(const Watch *watch);
