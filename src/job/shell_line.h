/* Finding the words of the first command of a shell's line, without running anything. */
#pragma once

#include "base/words.h"
#include "job/job.h"

/* Adds them without their quotes. What the shell would expand stays as it is written. */
void shell_line_split(const char *line, WordList *words);
/* Where in the line its first `count` words end. */
size_t shell_line_offset(const char *line, int count);

/* The words that run `line` as the job's own would be: through its shell, after its setup. */
void shell_command_add(WordList *words, const JobSpec *job, const char *line);
