/* The lines of a job file that set the shell's state, as they stand at one of its jobs. Each job's
 * shell runs them anew. */
#pragma once

#include "batch/line_meaning.h"

enum { LONGEST_SETUP = 20000 };

/* Zero it to begin. */
typedef struct {
    char code[LONGEST_SETUP + 1]; /* a line for each */
    uint64_t hash;                /* of what bears on a job's work; 0 for nothing */
} SetupLines;

/* False if they become too long. */
bool setup_add(SetupLines *setup, const char *line, const LineMeaning *meaning);

/* All that a job's shell runs before its line. `mask` names the variable that they must not change.
 */
void setup_add_script(Text *script, const char *code, Dialect dialect, const char *mask);
