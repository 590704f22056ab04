/* A failure as a value: only src/cli prints or exits. */
#pragma once

#include "base/base.h"

typedef enum {
    ERROR_NONE,
    ERROR_USAGE,      /* the input is malformed */
    ERROR_IMPOSSIBLE, /* well formed, but waiting would never help */
    ERROR_BUSY,       /* could be met later */
    ERROR_DRIVER,
    ERROR_SYSTEM,
} ErrorKind;

enum { MESSAGE_SIZE = 1536 };

typedef struct {
    ErrorKind kind;
    char message[MESSAGE_SIZE]; /* the cause, then the way out; may hold users' raw text */
} Error;

void error_set(Error *error, ErrorKind kind, const char *format, ...) PRINTF_LIKE(3);

/* For `return fail(error, kind, ...)`. A macro, so that analysers see the false. */
#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_no_memory(error) fail(error, ERROR_SYSTEM, "out of memory")
