#include "cli/command.h"

extern const Command command_kill, command_doctor, command_toolkit, command_check;

const Command *const fix_commands[] = {&command_kill, &command_doctor, &command_toolkit,
                                       &command_check, NULL};
