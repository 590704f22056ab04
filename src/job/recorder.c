#include "job/recorder.h"
#include "base/exec.h"
#include "base/files.h"
#include "job/unfinished.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    char id[LEASE_ID_SIZE], log[PATH_MAX];
} Acceptance;

bool recorder_fork(Recorder *recorder, Error *error)
{
    supervisor_begin(&recorder->supervisor);
    recorder->child = child_fork();
    if (recorder->child.pid <= 0)
        supervisor_leave(&recorder->supervisor);
    return recorder->child.pid >= 0 ||
           fail(error, ERROR_SYSTEM, "cannot start the job: %s; check 'ulimit -u'",
                strerror(errno));
}

void recorder_accept(Recorder *recorder, const char *id, const char *log)
{
    Acceptance acceptance = {0};
    COPY(acceptance.id, id);
    COPY(acceptance.log, log ? log : "");
    send(recorder->child.socket, &acceptance, sizeof acceptance, MSG_NOSIGNAL);
    close_fd(&recorder->child.socket);
}

Outcome recorder_wait(Recorder *recorder, const History *history, bool awaits_background)
{
    Outcome outcome = {.file = -1};
    outcome.ending = supervisor_wait(
        &recorder->supervisor, recorder->child.pid,
        &(Supervision){.grace = DEFAULT_GRACE, .awaits_background = awaits_background});
    Entry end = entry_of_ending(&outcome.ending);
    Acceptance acceptance;
    if (recv(recorder->child.socket, &acceptance, sizeof acceptance, MSG_DONTWAIT) !=
        sizeof acceptance)
        return outcome;
    outcome.file = history_reopen(history, acceptance.id);
    /* Unless leftovers keep the lease, its watcher is about to add what it has seen. */
    const Lease *lease = job_lease(history->session, acceptance.id);
    outcome.runs_on = lease && lease->kept_by == KEPT_BY_LEFTOVERS && !awaits_background;
    if (!lease)
        lock_within(outcome.file, SECOND);
    if (history_read(outcome.file, &outcome.entry) && !outcome.entry.started &&
        end.state == STATE_FAILED && WIFSIGNALED(outcome.ending.wait_status))
        end.state = STATE_CANCELLED;
    if (outcome.entry.kind == ENTRY_BATCH && WIFSIGNALED(outcome.ending.wait_status) &&
        WTERMSIG(outcome.ending.wait_status) == SIGKILL)
        end.state = STATE_LOST;
    end.id = acceptance.id;
    end.log = acceptance.log[0] ? acceptance.log : NULL;
    end.note = outcome.entry.note ? NULL : end.note;
    entry_update(&outcome.entry, &end);
    return outcome;
}

void recorder_record(const History *history, Outcome *outcome)
{
    if (outcome->runs_on && outcome->entry.state == STATE_PASSED)
        history_amend(outcome->file, &(Entry){.command_passed = true});
    else
        history_finish(history, outcome->file, &outcome->entry);
    close_fd(&outcome->file);
}

int on_end_run(const char *command, const Entry *entry)
{
    char status_text[24];
    snprintf(status_text, sizeof status_text, "%d", entry_exit_status(entry));
    Variables variables = {0};
    variables_set(&variables, "GPUSET_JOB", entry->id);
    variables_set(&variables, "GPUSET_STATUS", status_text);
    variables_set(&variables, "GPUSET_LOG", entry->log ? entry->log : "");
    int status = W_EXITCODE(EXIT_CANNOT_RUN, 0);
    pid_t child = fork();
    if (child == 0) {
        Error error;
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        if (variables_apply(&variables, &error))
            exec_command((char *[]){"/bin/sh", "-c", (char *)command, NULL}, environ, &error);
        _exit(EXIT_CANNOT_RUN);
    }
    if (child > 0)
        waitpid(child, &status, 0);
    return exit_status_of(status);
}
