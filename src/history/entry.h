/* What a user's history knows of one job, and its text: see docs/formats.md. */
#pragma once

#include "host/identity.h"
#include "job/result.h"
#include "model/lease.h"

#include <jansson.h>

/* How far a chain of `rerun` fields is followed, since a damaged history may hold a circle. */
enum { MOST_RERUNS = 100 };

typedef enum { ENTRY_JOB, ENTRY_BATCH, ENTRY_LINE } EntryKind;

/* Whatever is 0 or NULL is not known. So a change to an entry is an Entry too. */
typedef struct {
    const char *id; /* NULL for a line that has not started */
    EntryKind kind;
    Outcome state;
    int64_t status; /* goes with `state`, and may be UNKNOWN */
    const char *name, *command, *folder, *gpus, *log;
    const char *host;
    const char *cause;   /* why it has not passed */
    const char *note;    /* what gpuset has to say of it */
    const char *warning; /* that it was kept to its GPUs, left them, or had company on them */
    const char *company; /* the first process of anybody else's that was seen on its GPUs */
    int64_t submitted, started, ended; /* milliseconds since 1970 */
    int64_t sequence; /* the order of submission, which setting the date does not upset */
    int64_t peak_memory;
    const char *moves; /* a line for each: its moment, a space, and what happened */
    const char *move;  /* in a change: one more such line, which must be UTF-8 */

    /* It is unfinished for as long as this process lives. */
    const char *boot;
    int64_t pid_namespace, pid, start;
    bool learns_status; /* `pid` is its parent */
    bool detached;
    bool command_passed; /* and only what that has left behind still runs */
    bool shutdown;       /* the init system has told it to stop */
    const char *history; /* the folder of histories for which an entry in the spool is meant */

    /* What `gpuset kill` asks of its supervisor. */
    bool cancelled;     /* to end the job */
    bool cleanup;       /* the same, but if only leftovers remain, the command's result stands */
    int64_t grace;      /* in milliseconds */
    const char *killer; /* "ended by root: need the card" */

    const char *after;   /* IDs, with commas */
    const char *rerun;   /* the ID of the job that repeats it */
    const char *sent_to; /* "ID@HOST", where `run --hosts` has started it. That has its result */

    /* Of a batch and its lines. */
    const char *file, *logs, *shell;
    int64_t retries;
    int64_t paused, resumed; /* when `park` and `unpark` last reached a batch */
    bool on_slurm;
    bool file_replaced; /* by one that has none of the batch's lines */
    const char *batch, *setup, *shell_option;
    const char *key; /* of a batch that runs only some lines again, all of theirs */
    int64_t line, stage;

    /* These are not stored. */
    bool is_parked, waits_again, yields, lends; /* as its lease has it */
    bool is_gone;                               /* a line that is no longer in its file */
    bool stands_for_file; /* a batch that was named by its file, so all of that must pass */

    json_t *strings; /* what the pointers point into, if it owns them */
} Entry;

/* Appends it as one line of JSON. Returns where that begins, or -1. It takes -1 for `fd`. */
int64_t entry_append(int fd, const Entry *entry);
/* Reads a file of such lines, each of which adds to the earlier ones. False if it has no entry.
 * Free it either way. */
bool entry_read(int fd, Entry *entry);
/* Adds what the line says. False if it is no entry, such as a torn one. */
bool entry_parse(Entry *entry, const char *line, size_t length);
/* Makes `pid` the process with which the entry ends. */
void entry_set_process(Entry *entry, const Identity *identity, pid_t pid);
/* Adds copies of what `changes` has. */
void entry_update(Entry *entry, const Entry *changes);
void entry_free(Entry *entry);

/* Appends it to a scratch file of this process, from which it is quick to take back. Returns its
 * size there, or 0 with errno. */
size_t entry_put_aside(FILE *file, const Entry *entry);
/* `*taken` holds the texts too. It is reused, and the caller gives it to free(). */
bool entry_take_back(FILE *file, size_t offset, size_t size, Entry **taken);

/* OUTCOME_UNFINISHED for any other word, and for NULL. */
Outcome outcome_named(const char *name);
/* As `jobs` has it, such as "running". */
const char *entry_state_name(const Entry *entry);
/* A finished job's status for scripts: 0 only if it passed, and 125 where it has no other. */
int entry_exit_status(const Entry *entry);
/* The change that records a result, as of now. It points into the result. */
Entry entry_of_result(const JobResult *result);
/* For a finished job that has not passed. Entries of release 0.2 have none of their own. */
void text_add_cause(Text *text, const Entry *entry);
/* Later jobs have greater ones. */
int64_t entry_sequence(const Entry *entry);
/* It points into the lease. */
Entry entry_of_lease(const Lease *lease);

/* "passed after 2h14m", "failed with status 137 after 10s: killed by SIGKILL". */
void text_add_result(Text *text, const Entry *entry);
/* "job 6120-kqbfmza", "job big", "sweep.txt:7". */
void text_add_entry_name(Text *text, const Entry *entry);

typedef struct {
    Entry *at;
    size_t count;
} Entries;

/* Takes over what the entry owns. */
bool entries_add(Entries *entries, Entry *entry);
bool entries_add_copy(Entries *entries, const Entry *entry);
void entries_free(Entries *entries);
