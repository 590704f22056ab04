#include "cli/command.h"

const Command *const fix_commands[] = {NULL};
