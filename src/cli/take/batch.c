#include "base/exec.h"
#include "batch/array_folder.h"
#include "batch/task.h"
#include "cli/take/batch_report.h"
#include "cli/take/batch_slurm.h"
#include "cli/take/detach.h"
#include "cli/take/job_options.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_RETRIES = 1000, LONGEST_LOGS_NAME = PATH_MAX - 64 /* leaves room for a file in it */ };

static bool parse_counts(const Arguments *arguments, Dispatch *plan, int *retries, Error *error)
{
    const char *jobs = argument(arguments, "jobs"), *per_gpu = argument(arguments, "per-gpu"),
               *again = argument(arguments, "retries");
    Request *request = &plan->request;
    plan->most_at_once = MOST_AT_ONCE;
    if ((jobs && !parse_count("-j", jobs, 1, MOST_AT_ONCE, &plan->most_at_once, error)) ||
        (per_gpu &&
         !parse_count("--per-gpu", per_gpu, 1, MOST_AT_ONCE, &request->per_gpu, error)) ||
        (again && !parse_count("--retries", again, 0, MOST_RETRIES, retries, error)))
        return false;
    request->share |= request->per_gpu > 1;
    return !request->share || request->memory || per_gpu || jobs ||
           fail(error, ERROR_USAGE,
                "--share alone would start every line at once; add --mem, --per-gpu or -j");
}

static bool prepare(const Arguments *arguments, Dispatch *plan, int *retries, char *logs,
                    Error *error)
{
    const char *shell = argument(arguments, "shell") ? argument(arguments, "shell") : "/bin/sh",
               *named = argument(arguments, "logs");
    JobSpec *job = &plan->setup.job;
    bool slurm = argument(arguments, "slurm");
    if (arguments->word_count > 1 && arguments->words[1][0] == '-' && arguments->words[1][1] &&
        !slurm)
        return fail(error, ERROR_USAGE,
                    "options after -- are for sbatch; add --slurm, or leave them out");
    if (arguments->word_count == 0 ||
        (arguments->word_count > 1 && (!slurm || arguments->words[1][0] != '-')))
        return fail(error, ERROR_USAGE,
                    "give one file with a command on each line, or - for standard input");
    const char *path = arguments->words[0], *slash = strrchr(path, '/');
    *plan = (Dispatch){.name = same(path, "-") ? "stdin"
                               : slash         ? slash + 1
                                               : path,
                       .setup.logs = logs};
    Text folder = text_over(logs, LONGEST_LOGS_NAME);
    text_add(&folder, named ? "%s" : "%s.logs", named ? named : plan->name);
    if (!text_check_whole(&folder, "--logs: the folder's name", error))
        return false;
    if (!*logs)
        return fail(error, ERROR_USAGE, "--logs: the name is empty; give a folder");
    if (!request_parse(&arguments->request, &plan->request, error) ||
        (slurm && !batch_slurm_check(arguments, &plan->request, error)) ||
        !job_from_arguments(arguments, job, &plan->request, error) ||
        !parse_counts(arguments, plan, retries, error) ||
        !arguments_exclude(arguments, "detach", "dry-run", error) || !exec_check(shell, error))
        return false;
    job->shell = shell;
    job->supervision.cleanup = job->supervision.stops_on_term = true;
    return true;
}

/* Refuses what can never work before a folder is made, or the terminal is left. */
static bool check_plan(Session *session, const Dispatch *plan, Grant *grant, Error *error)
{
    Request trial = plan->request;
    trial.dry_run = true;
    if (!job_check_machine(&plan->setup.job, session->vendor, error))
        return false;
    if (!acquire_gpus(session, &trial, NULL, grant, error))
        return error->kind == ERROR_BUSY;
    return job_check_grant(&plan->setup.job, session->snapshot, grant, error);
}

static void announce_submission(const Arguments *arguments, const Dispatch *plan)
{
    const char *logs;
    Submission submission = batch_slurm_translate(arguments, plan, &logs);
    char buffer[MESSAGE_SIZE];
    Text options = TEXT(buffer);
    text_add_words(&options, (char *const *)submission.options);
    if (!argument(arguments, "quiet"))
        print_message("the lines would go to sbatch as an array, with %s", buffer);
    free(submission.options);
}

static int show_dry_run(const Arguments *arguments, const Session *session, const Dispatch *plan,
                        const Grant *grant, Error *error)
{
    JobFile file;
    bool read = job_file_read(&file, arguments->words[0],
                              &(LineCheck){&plan->setup.job, session->vendor}, error);
    char *command = allocate(LONGEST_COMMAND + 1, 1);
    for (size_t i = 0; read && i < file.count; i++) {
        read = job_file_command(&file, &file.jobs[i], command, error);
        print_text(command);
        putchar('\n');
    }
    free(command);
    job_file_close(&file);
    if (read && grant->gpus.count)
        announce_grant(arguments, session->snapshot, grant, "the first line");
    if (read && argument(arguments, "slurm"))
        announce_submission(arguments, plan);
    return read ? EXIT_SUCCESS : command_fail(arguments, error);
}

static bool leave_terminal(const char *logs, Error *error)
{
    char name[PATH_MAX + 16], path[PATH_MAX];
    snprintf(name, sizeof name, "%s/batch.log", logs);
    int log = detach_open_log(name, path, error);
    if (log < 0)
        return false;
    printf("%d ", (int)getpid());
    print_text(path);
    putchar('\n');
    detach_leave(log);
    return true;
}

static bool run_on_slurm(const Arguments *arguments, Dispatch *plan, Batch *batch, Error *error)
{
    ArrayPlan arrays = {.observer = plan->observer};
    arrays.submission = batch_slurm_translate(arguments, plan, &arrays.logs);
    bool whole = arrays_run(&arrays, batch, error);
    plan->signal = arrays.signal;
    free(arrays.submission.options);
    return whole;
}

static int run_lines(const Arguments *arguments, Session *session, Dispatch *plan, Batch *batch)
{
    Error error;
    plan->observer = batch_report_begin(batch, argument(arguments, "quiet"));
    bool whole = argument(arguments, "slurm") ? run_on_slurm(arguments, plan, batch, &error)
                                              : batch_dispatch(plan, batch, session, &error);
    if (!whole)
        print_message("%s", error.message);
    FOR_EACH_GPU (gpu, plan->distrusted)
        print_message(
            "lines kept failing on GPU %s while they passed elsewhere, so it was avoided; try "
            "'gpuset check -g %s'",
            session->snapshot->gpus[gpu].label, session->snapshot->gpus[gpu].label);
    return batch_report_summary(batch) && whole ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(const Arguments *arguments, Session *session)
{
    Dispatch plan;
    Batch batch = {0};
    Grant grant = {0};
    char logs[PATH_MAX];
    Error error;
    int status;
    bool detach = argument(arguments, "detach"), slurm = argument(arguments, "slurm");
    if (!prepare(arguments, &plan, &batch.retries, logs, &error))
        return command_fail(arguments, &error);
    plan.whole_nodes = session->config.whole_nodes;
    if (argument(arguments, "slurm-task"))
        return task_run(arguments->words[0], &plan.setup, &plan.request, session, &status, &error)
                   ? status
                   : command_fail(arguments, &error);
    if (detach && !detach_fork(EXIT_FAILURE, &status))
        return status;
    if (!slurm && !check_plan(session, &plan, &grant, &error))
        return command_fail(arguments, &error);
    if (plan.request.dry_run)
        return show_dry_run(arguments, session, &plan, &grant, &error);
    if (!slurm && !array_folder_is_idle(logs, &error))
        return command_fail(arguments, &error);
    bool ready =
        batch_open(&batch, arguments->words[0], &(LineCheck){&plan.setup.job, session->vendor},
                   logs, argument(arguments, "resume"), &error) &&
        (!detach || leave_terminal(logs, &error));
    status = ready ? run_lines(arguments, session, &plan, &batch) : command_fail(arguments, &error);
    batch_close(&batch);
    if (plan.signal) {
        driver_close(&session->driver);
        die_of(plan.signal);
    }
    return status;
}

static const Option options[] = {
    {"logs", 0, "DIR", "for the logs and the journal (default FILE.logs, here)"},
    {"resume", 0, NULL, "run only the lines that have not passed"},
    {"retries", 0, "N", "try a line that fails up to N more times"},
    {"jobs", 'j', "N", "at most N lines at once"},
    {"per-gpu", 0, "N", "share each GPU among up to N lines"},
    {"time-limit", 0, "TIME", "end a line after it has run this long"},
    {"grace", 0, "TIME", "between TERM and KILL (default 10s)"},
    {"shell", 0, "PROGRAM", "runs each line, with -c (default /bin/sh)"},
    OPTIONS_OF_ISOLATION,
    {"detach", 0, NULL, "print the batch's PID and its log's path, and return"},
    {"slurm", 0, NULL, "run the lines as a Slurm job array; sbatch's options go after --"},
    {"slurm-task", 0, NULL, NULL},
    {0},
};

const Command command_batch = {
    .name = "batch",
    .summary = "run a file of commands, spread over the GPUs",
    .usage = "[REQUEST] [OPTIONS] FILE [-- SBATCH-OPTIONS]",
    .description =
        "Runs each line of FILE (- is standard input) as a shell command, on GPUs of its\n"
        "own, taking turns with everybody else. Exits 0 only if every line passed.",
    .examples = "gpuset batch sweep.txt\n"
                "gpuset batch --share --mem 20G --detach sweep.txt\n"
                "gpuset batch --resume sweep.txt\n"
                "gpuset batch --slurm -n 2 sweep.txt -- --partition=gpu --cpus-per-task=8",
    .options = options,
    .takes_request = true,
    .words = WORDS_ANYWHERE,
    .run = run,
};
