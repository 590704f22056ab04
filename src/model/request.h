/* What a caller asks for, before it is matched against a machine. */
#pragma once

#include "base/units.h"
#include "model/lease.h"
#include "model/mask.h"

enum { COUNT_ALL = -1, MAX_NOTE = 256, EXCLUDE_SIZE = MAX_GPUS * UUID_SIZE };

typedef struct {
    int count;           /* 0: all of `devices`, or else one */
    const char *devices; /* may be NULL, as may `model` */
    const char *model;
    char exclude[EXCLUDE_SIZE]; /* empty for none */
    int min_capability;
    int64_t memory;
    bool share;
    int per_gpu;
    int64_t wait; /* 0 gives up at once */
    IdStyle ids;
    bool ignore_mask;
    bool dry_run;
    bool quiet;
    const char *note;
    const char *command;

    const char *id;           /* for its lease, if that was told to somebody before; or NULL */
    const char *name, *batch; /* these, `line` and `linger` are as in a Lease */
    int line;
    int64_t linger;
    bool yields, unparkable, supervised; /* these and `lend` are as in a Lease */
    int64_t lend;
    const Lease *returning; /* the record of the parked job that this is for, or NULL */

    GpuSet avoid;  /* left out, as long as enough others remain */
    bool one_each; /* no process will see more than one of the GPUs */
    LeaseKind kind;
    int64_t limit, grace, usual; /* these and `container` are as in a Lease */
    bool container;
    int64_t duration;     /* from the grant to the lease's deadline; 0 for none */
    pid_t pid;            /* whose lease it will be: 0 for the caller's, UNKNOWN for nobody's */
    bool asks_nobody;     /* to step aside */
    bool may_supervise;   /* its caller stays as the job's parent if the grant has a time limit */
    bool tests_cards;     /* it may have a card that has failed, if that still answers */
    bool adopts;          /* `pid` is on the GPUs already, so they need not be idle */
    const char *replaces; /* the ID of a lease that this one takes the place of, or NULL */
} Request;
