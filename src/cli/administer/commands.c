#include "cli/command.h"

extern const Command command_drain, command_metrics;

const Command *const administer_commands[] = {&command_drain, &command_metrics, NULL};
