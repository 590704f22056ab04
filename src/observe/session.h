/* Observing: the driver, the state folder and /proc, gathered into a PlanInput. */
#pragma once

#include "observe/session_fields.h"

/* Reads the configuration and the environment, and nothing that can hang. Close it either way.
 * After a mistake in the configuration (ERROR_USAGE) it is open all the same, for `doctor`. */
bool session_open(Session *session, void (*on_slow_driver)(void), Error *error);
void session_close(Session *session);
/* In a forked child: the helper that asks the driver stays the parent's. */
void session_disown_driver(Session *session);

/* Adds the user's own configuration, until a change of the site's. See host/user_config.h. */
bool session_add_user_config(Session *session);
/* Takes in a changed configuration, unless it has a mistake. The state folder stays. It ends the
 * life of every Rules taken from the session before. */
void session_refresh_rules(Session *session);
/* Whether /proc is mounted with hidepid, so that users do not see each other's commands. */
bool session_hides_processes(Session *session);

/* The caller's, as they stand in its environment. */
const Rules *session_own_rules(Session *session);
const Person *session_person(Session *session, uid_t uid);
/* Root, or a member of the group `admins`. */
bool session_is_admin(Session *session, uid_t uid);

/* `extras` are the READ_ flags of vendor.h. */
bool session_read_driver(Session *session, GpuSet gpus, unsigned extras, Error *error);

/* Its halves, for a caller with something to do meanwhile. */
bool session_ask_driver(Session *session, GpuSet gpus, unsigned extras, Error *error);
bool session_collect_driver(Session *session, Error *error);
/* After driver_abandon: leaves out the card that it hung on. False if there was none. */
bool session_skip_stuck_card(Session *session);
/* Reads all, and tries the cards that were noted as hung too. */
bool session_read_driver_afresh(Session *session, unsigned extras, Error *error);

/* Ends the life of every Lease pointer taken from the session before. */
bool session_read_leases(Session *session, ScanDepth depth, Error *error);

/* Everything, for a command that shows the machine once: GPU processes are identified closely. */
bool session_survey(Session *session, unsigned extras, Error *error);

/* The runtime's devices with no mask. */
bool session_number(Session *session, GpuList *unmasked, Error *error);
/* The inherited mask. Without `whole_view`, an unset mask is not spelt out, which saves asking. */
bool session_read_mask(Session *session, bool whole_view, MaskReading *reading, Error *error);

/* The GPUs of a user's list; all of them for NULL. */
bool session_find_gpus(Session *session, const char *what, const char *list, GpuList *gpus,
                       Error *error);

/* What the last readings show. It lasts until the driver or the leases are read again. */
PlanInput session_input(Session *session);
/* Makes that good enough to name the GPU processes to people, which costs more. */
void session_look_closely(Session *session);
/* Has /proc read again, when the GPU processes are next needed. */
void session_forget_processes(Session *session);

/* In place of the driver's snapshot, takes one of only the GPUs that these leases name. */
void session_use_records(Session *session, const Lease *const *leases, size_t count);
/* For a caller that knows better than its own variables what it was given. Copies the mask. */
bool session_set_environment(Session *session, const Environment *environment, Error *error);
/* For a command that starts jobs: Slurm's mask counts the cards in bus order, whatever the
 * runtime's is. */
void session_number_as_scheduler(Session *session);
/* For a caller that knows the runtime's numbering already. */
void session_set_numbering(Session *session, const GpuList *unmasked);
void session_set_timeout(Session *session, Timeout timeout);
/* For a supervisor, while it holds a lease. See Store. */
void session_set_awaited(Session *session, bool is_awaited);
