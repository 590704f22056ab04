#include "cli/command.h"

extern const Command command_run, command_env, command_reserve, command_release, command_queue,
    command_batch, command_rank, command_park, command_unpark;

const Command *const take_commands[] = {
    &command_run,   &command_env,  &command_reserve, &command_release, &command_queue,
    &command_batch, &command_rank, &command_park,    &command_unpark,  NULL};
