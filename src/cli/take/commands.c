#include "cli/command.h"

extern const Command command_run;

const Command *const take_commands[] = {&command_run, NULL};
