/* Processes that are found among a job's, and do none of its work. */
#pragma once

#include "host/process.h"

#define WATCHER_NAME "gpuset-watcher"
#define HELPER_NAME "gpuset-driver"
#define TRACER_NAME "gpuset-tracer"

/* A lease's watcher, its helper, or a tracer. All end by themselves. */
bool process_is_watcher(const Process *process);

/* A well-known agent that a job may start on the way: ssh-agent, an ssh master, dbus. */
bool process_is_agent(const Process *process);
