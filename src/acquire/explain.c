#include "acquire/explain.h"
#include "acquire/occupants.h"
#include "base/units.h"

#include <time.h>

enum { MOST_CLAUSES = 8 };

void text_add_ordinal(Text *text, int number)
{
    static const char *const endings[] = {"th", "st", "nd", "rd"};
    bool regular = number % 10 > 3 || number % 100 / 10 == 1;
    text_add(text, "%d%s", number, endings[regular ? 0 : number % 10]);
}

static void add_whose(Text *text, uid_t uid, uid_t reader, const char *own)
{
    if (uid == reader) {
        text_add(text, "%s", own);
        return;
    }
    text_add_user(text, uid);
    text_add(text, "'s");
}

static void add_clock_time(Text *text, int64_t moment)
{
    /* To the minute, and steady from one call to the next. */
    time_t when = (time_t)clock_to_epoch(moment);
    struct tm local;
    char buffer[32];
    const char *format = moment - clock_now() < 20 * HOUR ? "%H:%M" : "%Y-%m-%d %H:%M";
    if (localtime_r(&when, &local) && strftime(buffer, sizeof buffer, format, &local))
        text_add(text, "%s", buffer);
}

static void add_lease(Text *text, const Lease *lease, uid_t reader)
{
    add_whose(text, lease->uid, reader, "yours");
    if (lease->kind == LEASE_RESERVATION) {
        text_add(text, " (reserved until ");
        add_clock_time(text, lease->until);
    } else if (lease->keeper == KEPT_BY_LEFTOVERS) {
        text_add(text, " (lease %s, kept by what its job left behind", lease->id);
    } else if (!lease->pid) {
        text_add(text, " (lease %s", lease->id);
    } else {
        text_add(text, " (%s%s %d", lease->stopped ? "stopped " : "", lease_kind_name(lease->kind),
                 (int)lease->pid);
    }
    text_add(text, ")");
}

static void add_stranger(Text *text, const World *world, const GpuProcess *process, uid_t reader)
{
    uid_t heir = occupant_heir(world->snapshot, process);
    if (heir != NO_USER) {
        text_add(text, "held by ");
        add_whose(text, heir, reader, "your");
        text_add(text, " orphans (of %d)", (int)process->pid);
    } else if (process->presence == PRESENCE_DEAD) {
        text_add(text, "held for the dead process %d", (int)process->pid);
    } else if (process->uid == NO_USER) {
        text_add(text, "in use by an unknown owner");
    } else {
        text_add(text, "in use by ");
        add_whose(text, process->uid, reader, "your");
        text_add(text, " process %d (%s)", (int)process->pid,
                 occupant_strays(process) ? "outside its lease" : "no lease");
    }
}

void explain_card(Text *text, const World *world, const Card *card, int gpu, uid_t reader)
{
    const Gpu *readings = &world->snapshot->gpus[gpu];
    if (card->fault) {
        text_add(text, "%s", card->fault);
    } else if (card->holder || card->reservation) {
        add_lease(text, card->holder ? card->holder : card->reservation, reader);
        if (!card->holder && card->stranger) {
            text_add(text, " and ");
            add_stranger(text, world, card->stranger, reader);
        }
    } else if (card->sharers) {
        text_add(text, "shared by %d job%s, %s", card->sharers, plural(card->sharers),
                 card->sharers > 1 ? "first " : "");
        add_lease(text, card->sharer, reader);
    } else if (card->stranger) {
        add_stranger(text, world, card->stranger, reader);
    } else if (card->unexplained) {
        text_add(text, "in use by an unknown owner (more memory than idle_memory allows)");
    } else if (!readings->lists_processes && readings->memory_used == UNKNOWN) {
        text_add(text, "not leased, and the driver cannot tell whether it is in use");
    } else {
        text_add(text, "free");
    }
}

static void add_waiter(Text *text, const Lease *waiter, uid_t reader)
{
    add_whose(text, waiter->uid, reader, "your");
    text_add(text, " request %s for %d GPU%s", waiter->id, waiter->count, plural(waiter->count));
}

static void add_clause(Text *text, const World *world, const Decision *decision, const Card *card,
                       int gpu, uid_t reader)
{
    const Lease *request = decision->waiter;
    if (gpus_have(decision->open, gpu) && decision->blocker) {
        text_add(text, decision->verdict == VERDICT_BEHIND ? "going to " : "kept for ");
        add_waiter(text, decision->blocker, reader);
        return;
    }
    explain_card(text, world, card, gpu, reader);
    if (gpus_have(decision->open, gpu) || card->fault || card->holder || card->reservation)
        return;
    if (request->memory && card->room < request->memory && (request->share || !card->stranger))
        text_add(text, " with too little memory left%s",
                 card->desktop && card->ceiling < request->memory ? " by its desktop" : "");
    else if (request->share && world->snapshot->gpus[gpu].mode == MODE_EXCLUSIVE_PROCESS)
        text_add(text, " in exclusive-process mode");
}

/* Waiting does not end these. */
static void add_remedy(Text *text, const Card *cards, GpuSet gpus)
{
    FOR_EACH_GPU (gpu, gpus) {
        const Lease *lease = cards[gpu].holder ? cards[gpu].holder : cards[gpu].sharer;
        const GpuProcess *stranger = lease || cards[gpu].reservation ? NULL : cards[gpu].stranger;
        if (lease && lease->keeper == KEPT_BY_LEFTOVERS) {
            text_add(text, "; the owner can end the leftovers with 'gpuset kill %s'", lease->id);
            return;
        }
        if (stranger && stranger->presence == PRESENCE_DEAD) {
            text_add(text, "; the owner can end orphans with 'gpuset kill --orphans'");
            return;
        }
    }
}

static void add_cards(Text *text, const World *world, const Decision *decision, uid_t reader)
{
    Card cards[MAX_GPUS];
    cards_assess(world, decision->waiter, cards);
    char clauses[MOST_CLAUSES][200];
    GpuList members[MOST_CLAUSES];
    int count = 0, untold = 0;
    FOR_EACH_GPU (gpu, decision->waiter->gpus) {
        char buffer[sizeof clauses[0]];
        Text clause = TEXT(buffer);
        add_clause(&clause, world, decision, &cards[gpu], gpu, reader);
        int at = 0;
        while (at < count && !same(clauses[at], buffer))
            at++;
        if (at == MOST_CLAUSES) {
            untold++;
            continue;
        }
        if (at == count) {
            COPY(clauses[at], buffer);
            members[count++].count = 0;
        }
        list_add(&members[at], gpu);
    }
    for (int at = 0; at < count; at++) {
        text_add(text, at ? ", " : "");
        text_add_labels(text, world->snapshot, &members[at]);
        text_add(text, " %s%s", at ? "" : members[at].count > 1 ? "are " : "is ", clauses[at]);
    }
    if (untold)
        text_add(text, ", and %d more", untold);
    add_remedy(text, cards, decision->waiter->gpus);
}

void explain_wait(Text *text, const World *world, const Decision *decision, uid_t reader)
{
    if (decision->verdict == VERDICT_START) {
        text_add(text, "about to start");
    } else if (decision->verdict == VERDICT_STOPPED) {
        text_add(text, "stopped, so it is passed over until it is continued");
    } else if (decision->verdict == VERDICT_LIMIT) {
        text_add(text, "max_gpus_per_user is %d, so one of ", world->max_gpus_per_user);
        add_whose(text, decision->waiter->uid, reader, "your");
        text_add(text, " leases must end first");
    } else if (!decision->waiter->gpus) {
        text_add(text, "waiting for GPUs that cannot be seen from here");
    } else {
        add_cards(text, world, decision, reader);
    }
}
