#include "cli/command.h"

extern const Command command_jobs, command_log, command_wait, command_rerun, command_usage;

const Command *const follow_commands[] = {&command_jobs,  &command_log,   &command_wait,
                                          &command_rerun, &command_usage, NULL};
