/* Reading the state folder: the live leases and waiters. Every file in it is untrusted. */
#pragma once

#include "host/identity.h"
#include "lease/lease_file.h"

typedef struct StoreEntry StoreEntry;

/* Remembers what it has read, so that a later scan pays only for what may have changed. */
typedef struct {
    const char *path;
    const Identity *self;
    StoreEntry *entries; /* every record seen, dead ones too, by name */
    size_t entry_count;
    const Lease **live; /* by arrival; valid until the next scan */
    size_t live_count;
    const Lease **calendar; /* the drains and bookings, whoever wrote them */
    size_t calendar_count;
    size_t unknown_count;  /* records of later releases, which are passed over */
    int64_t patient_until; /* for supervisors, in this scan */
    /* The reader supervises a lease, so others wait for it when its job ends. If it waited too, it
     * could wait for itself, or for one that waits for it. */
    bool is_awaited;
    bool found_dead;     /* whether a record was found dead since the folder was listed */
    size_t next_checked; /* the entry with which SCAN_CHANGES goes on */
} Store;

typedef enum {
    SCAN_ALL,
    SCAN_CHANGES, /* it may be some scans before it finds that a waiter has died or was stopped */
    SCAN_HOLDERS, /* takes the waiters that it knows as they were */
    SCAN_NO_WAITERS,
} ScanDepth;

/* Also removes the caller's own dead records. */
bool store_scan(Store *store, ScanDepth depth, Error *error);

/* Gives each live record its `gpus`. `anew` if the snapshot's GPUs are not the last one's. */
void store_locate(Store *store, const Snapshot *snapshot, bool anew);

/* The file of a lease of the last scan. */
LeaseFile store_file_of(const Store *store, const Lease *lease);
/* The caller's own lease with this ID among those of the last scan, or NULL. */
const Lease *store_own_lease(const Store *store, const char *id);
/* The lease, or else the booking, with this ID; or NULL. The caller's own comes first. */
const Lease *store_find(const Store *store, const char *id);

/* Whether a waiter of the last scan is still there, and not stopped. */
bool store_still_waits(Store *store, const Lease *waiter);

/* A quick look at the names alone. True only if every record is one of `own`, or was dead or a
 * confirmed lease at the last scan: so nobody waits or claims. */
bool store_is_calm(const Store *store, const char *const *own, size_t own_count);

/* Gives the live records their `use` and `progress`, from their users' folders. */
void store_read_use(Store *store);

void store_close(Store *store);
