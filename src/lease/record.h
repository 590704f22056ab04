/* The text of a lease record: see docs/formats.md. */
#pragma once

#include "model/lease.h"

enum { RECORD_SIZE = 16384 };

/* A lease, and where its PID means something. */
typedef struct {
    Lease lease;
    const char *boot;
    int64_t pid_namespace;
} Record;

void record_format(const Record *record, Text *text);

/* Parses in place: the record's strings point into `text`. Leaves `uid` and liveness alone. */
bool record_parse(char *text, Record *record);

bool lease_id_is_valid(const char *id);

/* "6120-k3f9qa": unique, and never mistaken for a PID. */
void lease_id_make(char id[LEASE_ID_SIZE], pid_t pid);
