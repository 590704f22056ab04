/* Writing to the state folder: making it, and publishing, amending and withdrawing records. */
#pragma once

#include "base/error.h"
#include "lease/record.h"

enum { RECORD_NAME_SIZE = 56 };

#define LEASE_SUFFIX ".lease"
#define WAITER_SUFFIX ".wait"
#define DRAFT_SUFFIX ".draft"

/* A published record, whose lock is held through `fd`. */
typedef struct {
    int fd; /* -1 for none */
    char name[RECORD_NAME_SIZE];
} LeaseFile;

#define NO_LEASE_FILE ((LeaseFile){.fd = -1})

/* Returns a descriptor, or -1. A folder that does not exist is no error: `error` stays untouched.
 */
int folder_open(const char *path, Error *error);

/* Others see the record whole and locked, or not at all. Makes the folder if need be. */
bool folder_publish(const char *path, const Record *record, LeaseFile *file, Error *error);

/* Appends "key=value" lines, which override earlier ones. */
bool folder_amend(const char *path, int fd, const char *lines, Error *error);

/* Whether the record is still in the folder. */
bool lease_file_is_published(const LeaseFile *file);

/* Removes a record, and wakes the waiters. */
bool folder_remove(const char *path, const char *name);

/* Removes the record and lets go of it. Does nothing if nothing is held. */
void folder_withdraw(const char *path, LeaseFile *file);
