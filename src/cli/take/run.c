#include "cli/request_options.h"
#include "host/launcher.h"
#include "launch/exec.h"
#include "launch/variables.h"

#include <stdlib.h>
#include <unistd.h>

/* A rank that waits would hang the others at their first barrier. */
static bool acquire_for_job(const Arguments *arguments, Machine *machine, Request *request,
                            Grant *grant, Error *error)
{
    Launcher launcher;
    if (!launcher_read(&launcher, error))
        return false;
    if (launcher.name)
        request->wait = 0;
    Observer observer = wait_observer(arguments);
    bool granted = acquire(machine, request, &observer, grant, error);
    live_line_clear();
    if (!granted && launcher.name && error->kind == ERROR_BUSY)
        error_set(error, ERROR_BUSY,
                  "%s. Under %s 'run' never waits: use 'gpuset rank' to give ranks their GPUs",
                  error->message, launcher.name);
    return granted;
}

static int run(const Arguments *arguments, Machine *machine)
{
    Request request;
    Error error;
    if (!request_from_arguments(arguments, &request, &error))
        return command_fail(arguments, &error);
    if (!arguments->word_count && !request.dry_run) {
        say("there is no command to run; write 'gpuset run [REQUEST] -- COMMAND'");
        return EXIT_LAUNCHER_FAILED;
    }
    int status = request.dry_run ? 0 : exec_check(arguments->words[0], &error);
    if (status) {
        say("%s", error.message);
        return status;
    }
    char command[512];
    Text words = TEXT(command);
    text_add_words(&words, arguments->words);
    request.command = command;

    Grant grant;
    if (!acquire_for_job(arguments, machine, &request, &grant, &error))
        return command_fail(arguments, &error);
    if (request.dry_run) {
        print_dry_run(arguments, machine->snapshot, &grant);
        return EXIT_SUCCESS;
    }
    driver_close(&machine->driver);
    char where[32];
    snprintf(where, sizeof where, "job %d", (int)getpid());
    announce_grant(arguments, machine->snapshot, &grant, where);
    Variables variables;
    variables_of_grant(&variables, &grant);
    exec_bequeath(&grant.held);
    status = variables_apply(&variables, &error) ? exec_command(arguments->words, &error)
                                                 : EXIT_LAUNCHER_FAILED;
    folder_withdraw(machine->config.state_dir, &grant.held);
    say("%s", error.message);
    return status;
}

const Command command_run = {
    .name = "run",
    .summary = "lease GPUs, then become the command",
    .usage = "[REQUEST] [OPTIONS] [--] COMMAND...",
    .description = "Leases GPUs, waiting its turn if need be, and runs COMMAND on them. The lease\n"
                   "ends when the job does. Exits with the command's status; 75 if the GPUs are\n"
                   "taken and it waits no longer; 125 if gpuset failed; 126 or 127 as the shell.",
    .examples = "gpuset run -- python train.py\n"
                "gpuset run -n 2 --mem 20G --wait 1h -- ./solver\n"
                "gpuset run -g 1 --note 'until Friday' -- pmemd.cuda -O",
    .takes_request = true,
    .words = WORDS_COMMAND,
    .launches = true,
    .run = run,
};
