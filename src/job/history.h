/* Writing a user's history of jobs: see docs/formats.md. No failure here stops a job, so none is
 * reported. */
#pragma once

#include "job/entry.h"
#include "observe/session.h"

#include <limits.h>

#define UNFINISHED_FOLDER "unfinished"
#define RECIPES_FOLDER "recipes"
#define ENTRIES_SUFFIX ".jsonl"
#define INDEX_SUFFIX ".index"

typedef struct {
    Session *session;
    char path[PATH_MAX - 64]; /* empty if the user has no home */
} History;

History history_of(Session *session);
/* `folder` may be NULL. With O_CREAT it makes the folders too. Returns a descriptor, or -1. */
int history_open_file(const History *history, const char *folder, const char *name, int flags);

/* Makes `pid` the process with which the entry ends. */
void entry_set_process(Entry *entry, const Identity *identity, pid_t pid);

/* An unfinished job has a file of its own, which is locked while somebody will record its end.
 * Returns the locked descriptor, or -1. The others take -1 too. */
int history_begin(const History *history, const Entry *entry);
/* The same file, not locked. */
int history_reopen(const History *history, const char *id);
void history_amend(int fd, const Entry *changes);
/* False if the file has no entry. Free it either way. */
bool history_read(int fd, Entry *entry);
/* Amends it, and moves it to the finished jobs. */
void history_finish(const History *history, int fd, const Entry *changes);

/* Adds a finished job. */
bool history_add(const History *history, const Entry *entry);
/* Changes a finished job, in `entry` and in the history. */
void history_revise(const History *history, Entry *entry, const Entry *changes);

/* One line of an index. Numbers are hexadecimal, so that they compare as text does. */
typedef struct {
    char id[LEASE_ID_SIZE];
    char kind, state, space;
    char submitted[12], added[12];
    char offset[11];
    char name[9], file[9]; /* hashes; the last byte ends the line */
} IndexLine;

/* With the offset 0. */
IndexLine index_line_of(const Entry *entry, int64_t added);
