#include "plan/clearing.h"

#include "base/clock.h"
#include "plan/occupants.h"

#include <stdlib.h>

/* What a job loses that must start again, beyond its work so far: more than any move costs. */
#define PRICE_OF_RERUN HOUR

static bool may_move(const PlanInput *input, const Lease *lease)
{
    const Parking *parking = &lease->parking;
    return (parking->yields || parking->offers) && lease->state != LEASE_WAITING &&
           lease->kind == LEASE_JOB && lease->gpus && !lease->parents[0] &&
           parking->busy_until <= input->now && lease->kept_by != KEPT_BY_LEFTOVERS;
}

int reason_to_make_way(const PlanInput *input, const Lease *holder, const Lease *waiter)
{
    const Parking *parking = &holder->parking;
    if (!may_move(input, holder) || waiter->parents[0] || waiter->adopts || waiter->asks_nobody ||
        (waiter->late && text_has_word(waiter->late, holder->id)))
        return PARKED_NOT;
    if (parking->yields && !waiter->parking.yields)
        return PARKED_TO_YIELD;
    if (parking->offers & OFFER_TO_LEND && waiter->parking.yields)
        return lease_is_lending(holder) ? PARKED_NOT : PARKED_TO_LEND;
    return parking->offers & OFFER_AS_IDLE ? PARKED_AS_IDLE : PARKED_NOT;
}

int64_t lease_leaves_by(const Lease *holder, int64_t now)
{
    const Parking *parking = &holder->parking;
    int64_t round_trip = parking_time_out(parking->size) + parking_time_in(parking->size);
    return now + smaller(larger(parking->settled_at - now, 0), 2 * round_trip) +
           (parking->impossible ? 0 : parking_time_out(parking->size));
}

GpuSet gpus_of_late_yielders(const PlanInput *input)
{
    GpuSet gpus = 0;
    for (size_t i = 0; i < input->lease_count; i++) {
        const Lease *lease = input->leases[i];
        if (lease->state == LEASE_WAITING || !lease->parking.yields)
            continue;
        bool is_late = !may_move(input, lease);
        for (size_t j = 0; !is_late && j < input->lease_count; j++)
            is_late = input->leases[j]->late && text_has_word(input->leases[j]->late, lease->id);
        gpus |= is_late ? lease->gpus : 0;
    }
    return gpus;
}

const Lease *woken_lender_of(const PlanInput *input, const Lease *borrower)
{
    for (size_t i = 0; borrower->parking.yields && i < input->lease_count; i++) {
        const Lease *lease = input->leases[i];
        if (lease->state == LEASE_HELD && lease->gpus & borrower->gpus &&
            lease->parking.reason == PARKED_TO_LEND && lease->parking.moving == MOVING_IN)
            return lease;
    }
    return NULL;
}

/* One that is on its way is the cheapest, so that the choice holds still while it moves. */
static int64_t price_of(const Lease *lease, int64_t now)
{
    const Parking *parking = &lease->parking;
    if (parking->moving == MOVING_OUT || lease_is_lending(lease))
        return 0;
    if (parking->impossible)
        return PRICE_OF_RERUN + now - lease_began(lease);
    return parking_time_out(parking->size) + larger(parking->settled_at - now, 0) +
           (parking->moving ? 2 * parking_time_in(parking->size) : 0);
}

static int dearest_first(const void *first, const void *second, void *now)
{
    const Lease *a = *(const Lease *const *)first, *b = *(const Lease *const *)second;
    int order = compare(price_of(b, *(int64_t *)now), price_of(a, *(int64_t *)now));
    return order ? order : lease_compare_arrival(a, b);
}

bool clearing_begin(Clearing *clearing, const PlanInput *input, const Lease **leaving)
{
    size_t room = input->lease_count + 1;
    clearing->input = input;
    clearing->leaving = leaving;
    clearing->holders = calloc(3 * room, sizeof(Lease *));
    clearing->placements = calloc(room, sizeof(Placement));
    if (!clearing->holders || !clearing->placements)
        return false;
    clearing->staying = clearing->holders + room;
    clearing->movers = clearing->holders + 2 * room;
    for (size_t i = 0; i < input->lease_count; i++) {
        const Lease *lease = input->leases[i];
        if (lease->state != LEASE_WAITING)
            clearing->holders[clearing->holder_count++] = lease;
        if (leaving && may_move(input, lease))
            clearing->movers[clearing->mover_count++] = lease;
    }
    qsort_r(clearing->movers, clearing->mover_count, sizeof(Lease *), dearest_first,
            &(int64_t){input->now});
    return true;
}

void clearing_end(Clearing *clearing)
{
    free(clearing->holders);
    free(clearing->placements);
}

void clearing_place(Clearing *clearing, const Lease *waiter, GpuSet gpus)
{
    clearing->placements[clearing->placement_count++] = (Placement){waiter, gpus};
    clearing->taken |= waiter->share ? 0 : gpus;
}

static bool is_leaving(const Clearing *clearing, const Lease *lease)
{
    for (size_t i = 0; i < clearing->leaving_count; i++)
        if (clearing->leaving[i] == lease || lease_encloses(clearing->leaving[i], lease))
            return true;
    return false;
}

/* What is open to the waiter once those have left, and the waiters ahead have started. */
static GpuSet open_afterwards(Clearing *clearing, const Lease *waiter)
{
    PlanInput after = *clearing->input;
    after.leases = clearing->staying;
    after.lease_count = 0;
    for (size_t i = 0; i < clearing->holder_count; i++)
        if (!is_leaving(clearing, clearing->holders[i]))
            clearing->staying[after.lease_count++] = clearing->holders[i];
    gpu_states_assess(&after, NULL, clearing->states);
    for (size_t i = 0; i < clearing->leaving_count; i++)
        FOR_EACH_GPU (gpu, clearing->leaving[i]->gpus)
            gpu_state_return_memory(&clearing->states[gpu],
                                    lease_memory_used(clearing->input, clearing->leaving[i], gpu));
    for (size_t i = 0; i < clearing->placement_count; i++)
        FOR_EACH_GPU (gpu, clearing->placements[i].gpus)
            gpu_state_add_request(&clearing->states[gpu], clearing->placements[i].waiter);
    return gpus_open_to(&after, clearing->states, waiter);
}

/* Returns whether anybody is then leaving a GPU that the waiter could get. */
static bool ask_all(Clearing *clearing, const Lease *waiter)
{
    GpuSet wanted = waiter->gpus & ~clearing->taken;
    bool helps = false;
    for (size_t i = 0; i < clearing->mover_count; i++) {
        const Lease *mover = clearing->movers[i];
        if (!(mover->gpus & wanted) || !reason_to_make_way(clearing->input, mover, waiter))
            continue;
        helps = true;
        if (!is_leaving(clearing, mover))
            clearing->leaving[clearing->leaving_count++] = mover;
    }
    return helps;
}

GpuSet clearing_could_open(Clearing *clearing, const Lease *waiter)
{
    size_t promised = clearing->leaving_count;
    GpuSet open = ask_all(clearing, waiter) ? open_afterwards(clearing, waiter) : 0;
    clearing->leaving_count = promised;
    return open;
}

GpuSet clearing_choose(Clearing *clearing, const Lease *waiter, GpuSet usable)
{
    size_t at = clearing->leaving_count;
    ask_all(clearing, waiter);
    /* Each in turn, dearest first, stays if the rest open enough. */
    while (at < clearing->leaving_count) {
        const Lease **place = &clearing->leaving[at], *spared = *place;
        size_t behind = (--clearing->leaving_count - at) * sizeof(Lease *);
        memmove(place, place + 1, behind);
        if (gpus_count(open_afterwards(clearing, waiter) & usable) >= waiter->count)
            continue;
        memmove(place + 1, place, behind);
        *place = spared;
        clearing->leaving_count++;
        at++;
    }
    return open_afterwards(clearing, waiter) & usable;
}
