/* The shell that runs a job file's lines. */
#pragma once

#include "batch/line_meaning.h"

#include <limits.h>

typedef struct {
    char program[PATH_MAX];
    char option[16]; /* such as "-l", or empty */
    Dialect dialect;
    bool named; /* by --shell, which outranks the file's #! line */
    bool from_file;
} JobShell;

/* `named` is the argument of --shell, or NULL for /bin/sh. */
JobShell job_shell_of(const char *named);
/* Takes it from a file's first line, if that names one. */
bool job_shell_read(JobShell *shell, const char *first_line, Error *error);
