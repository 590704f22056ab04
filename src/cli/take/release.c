#include "base/units.h"
#include "cli/command.h"

#include <errno.h>
#include <stdlib.h>

static bool release(const Arguments *arguments, const Session *session, const Lease *lease)
{
    if (!folder_remove(session->config.state_dir, store_file_name(lease))) {
        print_message("cannot release %s: %s; check the permissions of %s", lease->id,
                      strerror(errno), session->config.state_dir);
        return false;
    }
    if (!argument(arguments, "quiet"))
        print_message("released GPU%s %s (%s %s)%s", plural(lease->count), lease->labels,
                      lease_kind_name(lease->kind), lease->id,
                      lease->kind == LEASE_JOB && lease->kept_by == KEPT_BY_PROCESS
                          ? "; the job runs on"
                          : "");
    return true;
}

/* Somebody else's record may bear the same ID, so one's own comes first. */
static const Lease *find(const Session *session, const char *id)
{
    const Lease *found = NULL;
    for (size_t i = 0; i < session->store.live_count; i++) {
        const Lease *lease = session->store.live[i];
        if (same(lease->id, id) && (!found || lease->uid == session->identity.uid))
            found = lease;
    }
    return found;
}

static bool release_named(const Arguments *arguments, const Session *session, const char *id)
{
    const Lease *lease = find(session, id);
    char buffer[256];
    Text owner = TEXT(buffer);
    if (!lease) {
        print_message("there is no lease '%.80s'; it may have ended (see 'gpuset queue')", id);
    } else if (lease->uid != session->identity.uid && session->identity.uid != 0) {
        text_add_user(&owner, lease->uid);
        print_message("lease %s is %s's; only its owner or root can release it", id, buffer);
    } else if (lease->waiting) {
        print_message("%s is still waiting, and holds nothing; end it with 'gpuset kill %s'", id,
                      id);
    } else {
        return release(arguments, session, lease);
    }
    return false;
}

static bool release_reservations(const Arguments *arguments, const Session *session)
{
    bool found = false, released = true;
    for (size_t i = 0; i < session->store.live_count; i++) {
        const Lease *lease = session->store.live[i];
        if (lease->kind == LEASE_RESERVATION && !lease->waiting &&
            lease->uid == session->identity.uid) {
            found = true;
            released &= release(arguments, session, lease);
        }
    }
    if (!found)
        print_message(
            "you have no reservation; for any other lease, give its ID from 'gpuset queue'");
    return found && released;
}

static int run(const Arguments *arguments, Session *session)
{
    Error error;
    if (!session_read_leases(session, SCAN_ALL, &error))
        return command_fail(arguments, &error);
    bool released = arguments->word_count > 0 || release_reservations(arguments, session);
    for (int i = 0; i < arguments->word_count; i++)
        released &= release_named(arguments, session, arguments->words[i]);
    return released ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const Option options[] = {{"quiet", 'q', NULL, "print only errors"}, {0}};

const Command command_release = {
    .name = "release",
    .summary = "end a reservation or another lease",
    .usage = "[ID...]",
    .description =
        "Ends the named leases, or with no ID all your reservations. It signals nobody:\n"
        "a job runs on, and its GPU counts as busy while the job uses it.",
    .examples = "gpuset release\n"
                "gpuset release 6120-kqbfmza",
    .options = options,
    .words = WORDS_ANYWHERE,
    .run = run,
};
