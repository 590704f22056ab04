/* An option of a command line. */
#pragma once

typedef struct {
    const char *name; /* NULL ends the array */
    char letter;
    const char *argument; /* its name in the help, or NULL if it takes none */
    const char *help;     /* NULL keeps it out of the help */
} Option;
