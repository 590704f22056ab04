/* Commands that name jobs, for jobs that are on other servers. */
#pragma once

#include "batch/locate.h"
#include "cli/command.h"

/* The hosts on which to look for a job that this machine does not know; may be empty. */
const char *elsewhere_hosts(const Arguments *arguments, const Session *session);

/* Runs the command on each server that has some of its jobs, this one last. Returns the first exit
 * status that is not 0. */
int elsewhere_run(const Arguments *arguments, Session *session);
/* Runs `gpuset WORDS` on the host, with this command's streams, and returns its exit status. */
int elsewhere_call(const Arguments *arguments, const WordList *words, const char *host);
/* Runs `gpuset WORDS` on the host to its end, however long that takes, and drops its output. */
void elsewhere_call_quietly(char **words, const char *host);
