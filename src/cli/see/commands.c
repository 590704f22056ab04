#include "cli/command.h"

extern const Command command_ls, command_ps, command_info, command_topo, command_top;

const Command *const see_commands[] = {&command_ls,   &command_ps,  &command_info,
                                       &command_topo, &command_top, NULL};
