/* What `doctor` finds wrong with a set-up. */
#pragma once

#include "base/quoting.h"
#include "observe/session.h"

typedef enum { ADVICE, PROBLEM } Severity; /* a problem would break or misplace a job */

enum { MOST_FINDINGS = 64, FIX_SIZE = 1280 };

typedef struct {
    const char *id; /* lasting, for scripts */
    Severity severity;
    char cause[MESSAGE_SIZE]; /* both may hold users' raw text */
    Text fix;                 /* a command for a POSIX shell */
    char fix_buffer[FIX_SIZE];
} Finding;

typedef struct {
    Finding at[MOST_FINDINGS];
    size_t count;
} Findings;

/* Returns the finding's fix, for the caller to write. */
Text *finding_add(Findings *findings, Severity severity, const char *id, const char *format, ...)
    PRINTF_LIKE(4);

/* Examines everything. The snapshot stays empty if the driver does not answer. */
void findings_collect(Findings *findings, Session *session);

/* The parts, each in a file of its name. The first says whether CUDA starts. */
bool examine_driver(Findings *findings, Session *session);
void examine_variables(Findings *findings, Session *session, bool cuda_starts);
void examine_cards(Findings *findings, Session *session, bool cuda_starts);
void examine_toolkit(Findings *findings, const Snapshot *snapshot);
void examine_state_folder(Findings *findings, const char *path);
