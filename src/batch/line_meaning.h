/* What a line of a job file means to a shell, as far as a batch must know. Pure. */
#pragma once

#include "base/error.h"

typedef enum {
    DIALECT_POSIX, /* dash and its like */
    DIALECT_BASH,  /* ksh too */
    DIALECT_ZSH,
    DIALECT_OTHER, /* fish, csh, or no shell at all: little is known of its syntax */
} Dialect;

typedef enum {
    MEANS_JOB,
    MEANS_SETUP, /* it only sets the shell's state, for the lines after it */
    MEANS_WAIT,
    MEANS_EXIT,
} LineRole;

typedef struct {
    LineRole role;
    size_t length; /* of its code, without a final & */
    bool ends_in_background;
    bool leaves_background; /* it starts work that it does not wait for */
    bool redirects_both;    /* with bash's &> */
    const char *bash_only;  /* syntax that a POSIX shell would misread; or NULL */

    /* Of a job that also sets the shell's state, which the lines after it will not get. */
    char sets[256];    /* the variables, with commas */
    bool moves_others; /* it changes the folder or exports, and does not change back */
    bool sources;
    /* Of setup. */
    char function[64];    /* that it defines, if all which that does is to set the state */
    bool must_succeed;    /* the lines after it would run in the wrong place without it */
    bool does_more;       /* it also runs a command, or code from a file or a string */
    const char *variable; /* if it only assigns to one, that; or NULL */
    size_t variable_length;
} LineMeaning;

/* Refuses a line that cannot stand by itself. `functions` are those that only set the state. */
bool line_meaning(const char *line, Dialect dialect, const char *functions, LineMeaning *meaning,
                  Error *error);
