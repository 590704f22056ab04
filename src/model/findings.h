/* What `doctor` finds wrong with a set-up. */
#pragma once

#include "base/error.h"
#include "base/quoting.h"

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

const char *finding_fix(const Finding *finding);
