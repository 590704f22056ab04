#include "cli/command.h"

extern const Command command_kill, command_check;

const Command *const fix_commands[] = {&command_kill, &command_check, NULL};
