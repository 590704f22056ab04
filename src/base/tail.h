/* The end of a log. */
#pragma once

#include "base/base.h"

/* Reads the last bytes of a regular file as a string, without the blanks at its end. */
void read_tail(const char *path, char *buffer, size_t size);
/* The line of `text` that ends at `*rest_ends`, which moves to the end of the line before; or NULL
 * at the start. Of a line that a progress bar wrote over, it is the last version. */
const char *last_line_of(char *text, char **rest_ends);
