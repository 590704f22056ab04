/* Finding the words of the first command of a shell's line, without running anything. */
#pragma once

#include "base/words.h"

/* Adds them without their quotes. What the shell would expand stays as it is written. */
void shell_line_split(const char *line, WordList *words);
/* Where in the line its first `count` words end. */
size_t shell_line_offset(const char *line, int count);
