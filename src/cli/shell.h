/* Writing code for the user's shell to evaluate. */
#pragma once

#include "base/error.h"
#include "base/quoting.h"
#include "host/process.h"

/* `name` is the argument of --shell. For NULL: the nearest shell above us, else $SHELL. */
bool shell_choose(const char *name, Shell *shell, Error *error);

bool process_is_shell(const Process *process);

/* Statements without a separator. The first sets an exported variable to text, the second to
 * another variable's value. */
void shell_add_export(Text *code, Shell shell, const char *name, const char *value);
void shell_add_copy(Text *code, Shell shell, const char *name, const char *source);
void shell_add_unset(Text *code, Shell shell, const char *name);
