#include "cli/take/run_launch.h"
#include "acquire/grant_from_record.h"

#include <stdlib.h>
#include <unistd.h>

static bool has(const Launch *launch, const char *option)
{
    return argument(launch->arguments, option) != NULL;
}

bool launch_prepare(Launch *launch, const Arguments *arguments, Request *request, Error *error)
{
    *launch = (Launch){.arguments = arguments};
    if (!supervision_from_arguments(arguments, &launch->supervision, error) ||
        !arguments_exclude(arguments, "container", "hide", error) ||
        !arguments_exclude(arguments, "container", "mps", error) ||
        (has(launch, "container") &&
         !container_line_read(&launch->container.line, vendor_of_machine(), arguments->words,
                              error)))
        return false;
    if (!has(launch, "mps"))
        return true;
    if (request->ids == IDS_INDEX)
        return fail(error, ERROR_USAGE,
                    "--ids index: under --mps a number could mean another GPU; leave it out");
    request->ids = IDS_UUID;
    launch->supervision.cleanup = true; /* leftover clients would keep the daemon from stopping */
    return vendor_of_machine()->server.check(error);
}

/* The record's mask is the job's, for `rank` to know again. */
static bool hide(const Session *session, Grant *grant, Error *error)
{
    session->vendor->renumber_mask(grant->mask, sizeof grant->mask, &grant->gpus);
    return (lease_amend(&grant->file, &(Lease){.mask = grant->mask}, KEY(MASK), error)) &&
           session->vendor->hide_others(session->snapshot, list_to_set(&grant->gpus), error);
}

static bool is_watched(const Launch *launch)
{
    return has(launch, "container") && container_needs_watching(&launch->container);
}

static bool set_scene(Launch *launch, const Session *session, Grant *grant, Variables *variables,
                      Error *error)
{
    launch->mps = (SharingServer){.uuids = grant->uuids, .gpu_count = grant->gpus.count};
    bool bound = job_bind(launch->arguments, session->snapshot, &grant->gpus);
    if ((has(launch, "mps") && !session->vendor->server.start(&launch->mps, grant->file.fd,
                                                              &session->driver.timeout, error)) ||
        (has(launch, "hide") && !hide(session, grant, error)))
        return false;
    *variables = grant_variables(grant, session->vendor);
    return (!has(launch, "container") ||
            container_prepare(&launch->container, grant, bound, variables, error)) &&
           (!is_watched(launch) || container_watch(&launch->container, grant, error));
}

/* Returns whether anything of the job may still be running, and so keeps the lease. */
static bool clear_scene(Launch *launch, const JobEnding *ending)
{
    bool ended = launch->supervision.cleanup || ending->timed_out;
    vendor_of_machine()->server.stop(&launch->mps);
    if (!is_watched(launch))
        return !ended;
    bool runs_on =
        container_finish(&launch->container, ended ? launch->supervision.grace : UNKNOWN);
    if (runs_on)
        print_message("the container runs on and keeps its GPUs; '%s ps --filter %s' shows it",
                      launch->arguments->words[0], launch->container.label);
    return runs_on;
}

int launch_job(Launch *launch, Session *session, Grant *grant)
{
    const Arguments *arguments = launch->arguments;
    const Supervision *supervision = &launch->supervision;
    char where[32];
    snprintf(where, sizeof where, "job %d", (int)getpid());
    driver_close(&session->driver);
    Variables variables;
    JobEnding ending;
    Error error;
    bool ran = set_scene(launch, session, grant, &variables, &error);
    if (ran)
        announce_grant(arguments, session->snapshot, grant, where);
    char *const *words =
        launch->container.command.at ? launch->container.command.at : arguments->words;
    bool is_guarded = has(launch, "mps") || is_watched(launch);
    if (ran && !is_guarded && !supervision->cleanup && !supervision->time_limit) {
        int status = job_exec(words, &variables, &grant->file);
        container_close(&launch->container);
        lease_end(&grant->file);
        return status;
    }
    ran = ran && job_supervise(&(Job){words, &variables, &grant->file, is_guarded}, supervision,
                               &ending, &error);
    if (!ran)
        vendor_of_machine()->server.stop(&launch->mps);
    if (!ran || !clear_scene(launch, &ending))
        lease_end(&grant->file);
    container_close(&launch->container);
    return ran ? job_conclude(arguments, supervision, &ending) : command_fail(arguments, &error);
}

int launch_dry_run(Launch *launch, const Session *session, Grant *grant)
{
    if (has(launch, "hide"))
        session->vendor->renumber_mask(grant->mask, sizeof grant->mask, &grant->gpus);
    Variables variables;
    Error error;
    variables = grant_variables(grant, session->vendor);
    bool ready = !has(launch, "container") ||
                 container_prepare(&launch->container, grant, false, &variables, &error);
    if (ready) {
        announce_grant(launch->arguments, session->snapshot, grant, "the job");
        job_print_variables(&variables);
    }
    if (ready && launch->container.command.at)
        job_print_command((const char *const *)launch->container.command.at);
    container_close(&launch->container);
    return ready ? EXIT_SUCCESS : command_fail(launch->arguments, &error);
}
