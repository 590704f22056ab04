/* How far a batch has come, for everybody to see beside its leases. */
#pragma once

#include "model/lease.h"

typedef struct {
    const char *state_dir;
    int folder, fd;
    char name[LEASE_ID_SIZE + 16];
    BatchProgress written;
} ProgressFile;

/* A failure only leaves the progress unknown. */
ProgressFile progress_begin(const char *state_dir, const char *batch);
void progress_write(ProgressFile *file, BatchProgress progress);
void progress_end(ProgressFile *file);

BatchProgress progress_read(const char *state_dir, uid_t uid, const char *batch);

/* "4 of 12 done, 1 failed", or nothing if it is not known. */
void text_add_progress(Text *text, BatchProgress progress);
