#include "cli/take/job.h"
#include "base/exec.h"
#include "cli/shell.h"
#include "job/bind.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

bool supervision_from_arguments(const Arguments *arguments, Supervision *supervision, Error *error)
{
    const char *limit = argument(arguments, "time-limit"), *grace = argument(arguments, "grace");
    *supervision = (Supervision){.grace = DEFAULT_GRACE, .cleanup = argument(arguments, "cleanup")};
    if ((limit && !parse_time("--time-limit", limit, &supervision->time_limit, error)) ||
        (grace && !parse_time("--grace", grace, &supervision->grace, error)))
        return false;
    return !limit || supervision->time_limit > 0 ||
           fail(error, ERROR_USAGE, "--time-limit: a job needs some time; write it like 90s or 2h");
}

int job_check(const Arguments *arguments, char *description)
{
    Text text = text_over(description, JOB_COMMAND_SIZE);
    text_add_words(&text, arguments->words);
    if (argument(arguments, "dry-run"))
        return 0;
    if (arguments->word_count == 0) {
        print_message("there is no command to run; write 'gpuset %s [REQUEST] -- COMMAND'",
                      arguments->command->name);
        return EXIT_LAUNCHER_FAILED;
    }
    Error error;
    return exec_check(arguments->words[0], &error) ? 0 : command_fail(arguments, &error);
}

bool job_bind(const Arguments *arguments, const Snapshot *snapshot, const GpuList *gpus)
{
    Error error;
    if (!argument(arguments, "bind"))
        return false;
    bool bound = bind_near(snapshot, gpus, &error);
    if (!bound && !argument(arguments, "quiet"))
        print_message("--bind changes nothing: %s", error.message);
    return bound;
}

void job_print_variables(const Variables *variables)
{
    for (const Variable *at = variables->at; at < variables->at + variables->count; at++) {
        if (!at->value)
            continue;
        printf("%s=", at->name);
        print_text(at->value);
        putchar('\n');
    }
}

void job_print_command(const char *const *words)
{
    for (; *words; words++) {
        size_t size = 4 * strlen(*words) + 3;
        Text quoted = text_over(allocate(size, 1), size);
        shell_add_word(&quoted, *words);
        print_text(quoted.data);
        putchar(words[1] ? ' ' : '\n');
        free(quoted.data);
    }
}

int job_exec(char *const *words, const Variables *variables, LeaseFile *file)
{
    Error error;
    keep_across_exec(&file->fd);
    if (variables_apply(variables, &error))
        exec_command(words, &error);
    print_message("%s", error.message);
    return launch_failure_status(&error);
}

bool job_supervise(const Job *job, const Supervision *supervision, JobEnding *ending, Error *error)
{
    Supervisor supervisor;
    supervisor_begin(&supervisor);
    pid_t child = fork();
    if (child < 0)
        return fail(error, ERROR_SYSTEM, "cannot start the job: %s; check 'ulimit -u'",
                    strerror(errno));
    if (child == 0) {
        if (job->dies_with_parent)
            prctl(PR_SET_PDEATHSIG, SIGKILL);
        supervisor_leave(&supervisor);
        _exit(job_exec(job->words, job->variables, job->file));
    }
    *ending = supervisor_wait(&supervisor, child, supervision);
    return true;
}

int job_conclude(const Arguments *arguments, const Supervision *supervision,
                 const JobEnding *ending)
{
    if (ending->survivors)
        print_message(
            "%d of the job's processes survived SIGKILL, most likely stuck in the driver; tell the "
            "administrator",
            ending->survivors);
    if (ending->timed_out) {
        char buffer[32];
        Text limit = TEXT(buffer);
        text_add_time(&limit, supervision->time_limit);
        print_message("the job was ended at its time limit of %s", buffer);
        return EXIT_TIME_LIMIT;
    }
    if (ending->leftovers && !argument(arguments, "quiet"))
        print_message("ended %d process%s that the job left behind", ending->leftovers,
                      ending->leftovers == 1 ? "" : "es");
    if (WIFSIGNALED(ending->wait_status))
        die_of(WTERMSIG(ending->wait_status));
    return WEXITSTATUS(ending->wait_status);
}
