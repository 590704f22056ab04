#include "cli/see/top/view.h"
#include "base/units.h"
#include "observe/explain_wait.h"
#include "plan/plan.h"

#include <stdlib.h>

enum {
    MOST_EXPLAINED = 16, /* a reason costs a look at every lease */
    REASON_WIDTH = 48,
};

static void record(History *history, int64_t percent)
{
    memmove(history->percent, history->percent + 1, HISTORY - 1);
    history->percent[HISTORY - 1] = (int8_t)(percent < 0 ? UNKNOWN : smaller(percent, 100));
}

void view_record(View *view, const Snapshot *snapshot, GpuSet gpus)
{
    COPY(view->driver_version, snapshot->driver_version);
    view->card_count = 0;
    FOR_EACH_GPU (at, gpus) {
        const Gpu *gpu = &snapshot->gpus[at];
        CardLine *line = &view->cards[view->card_count++];
        if (!same(line->gpu.label, gpu->label)) {
            memset(&line->use, UNKNOWN, sizeof line->use);
            line->memory = line->use;
        }
        line->gpu = *gpu;
        record(&line->use, gpu->utilization);
        record(&line->memory,
               gpu->memory_total > 0 ? 100 * gpu->memory_used / gpu->memory_total : UNKNOWN);
    }
}

static Item *add_item(View *view, Section section, uid_t uid)
{
    Item *item = &view->items[view->item_count];
    *item = (Item){
        .section = section, .place = (int)view->item_count++, .memory = UNKNOWN, .age = UNKNOWN};
    Text user = TEXT(item->user);
    if (uid != NO_USER)
        text_add_user(&user, uid);
    return item;
}

static void add_process(View *view, const PlanInput *input, const NamedProcess *entry)
{
    Item *item = add_item(view, SECTION_PROCESSES, entry->process.uid);
    Text note = TEXT(item->note), command = TEXT(item->command);
    snprintf(item->id, sizeof item->id, "%d", (int)entry->process.pid);
    COPY(item->gpus, input->snapshot->gpus[entry->listed->gpu].label);
    text_add_process_note(&note, entry);
    item->memory = entry->memory;
    item->alarming = entry->orphan || entry->intruder || process_is_outside_lease(entry->listed);
    if (!entry->known)
        return;
    item->start = entry->process.start;
    item->age = input->now - process_started_at(&entry->process);
    process_add_command(&command, &entry->process);
}

static Item *add_lease(View *view, const PlanInput *input, const Lease *lease)
{
    Item *item =
        add_item(view, lease->state == LEASE_WAITING ? SECTION_QUEUE : SECTION_LEASES, lease->uid);
    COPY(item->id, lease->id);
    COPY(item->command, lease->note[0] ? lease->note : lease->command);
    item->age = input->now - lease->since;
    item->memory = lease->memory ? lease->memory : UNKNOWN;
    if (lease->state == LEASE_WAITING) {
        snprintf(item->gpus, sizeof item->gpus, "%d", lease->count);
        return item;
    }
    COPY(item->gpus, lease->labels);
    Text note = TEXT(item->note);
    item->alarming = lease->kept_by == KEPT_BY_LEFTOVERS;
    if (item->alarming) {
        text_add(&note, "leftovers");
    } else if (lease->kind == LEASE_RESERVATION) {
        text_add(&note, "reserved for ");
        text_add_time(&note, (lease->until - input->now) / SECOND * SECOND);
    } else if (lease_ends_by(lease) != FOREVER) {
        text_add_time(&note, lease_time_left(lease, input->now) / SECOND * SECOND);
        text_add(&note, lease->share ? " left, shared" : " left");
    } else if (lease->share || lease->kind == LEASE_SHELL) {
        text_add(&note, lease->share ? "shared" : "shell");
    }
    return item;
}

static void add_queue(View *view, const PlanInput *input, GpuSet gpus, uid_t reader)
{
    Plan plan;
    plan_make(input, &plan); /* without memory, it has no waiters */
    for (size_t i = 0; i < plan.count; i++) {
        const Decision *decision = &plan.decisions[i];
        if (!(decision->waiter->gpus & gpus))
            continue;
        Item *item = add_lease(view, input, decision->waiter);
        Text reason = TEXT(item->note);
        if (decision->starts_at != FOREVER && decision->verdict != VERDICT_START) {
            text_add(&reason, decision->may_be_sooner ? "starts within " : "starts in ");
            text_add_time(&reason, (decision->starts_at - input->now) / SECOND * SECOND);
        }
        if (i < MOST_EXPLAINED) {
            text_separate(&reason, "; ");
            explain_wait(&reason, input, decision, reader, REASON_WIDTH);
        }
    }
    plan_free(&plan);
}

void view_update(View *view, Session *session, GpuSet gpus)
{
    session_look_closely(session);
    PlanInput input = session_input(session);
    GpuState states[MAX_GPUS];
    gpu_states_assess(&input, NULL, states);
    CardLine *line = view->cards;
    FOR_EACH_GPU (gpu, gpus) {
        line->state = gpu_availability(&states[gpu]);
        line++->fault = states[gpu].fault;
    }
    NamedProcesses processes;
    Error ignored; /* it then has those that fitted */
    named_processes_read(session, &processes, &ignored);
    free(view->items);
    view->items = allocate(processes.count + input.lease_count, sizeof(Item));
    view->item_count = 0;
    for (size_t i = 0; i < processes.count; i++)
        if (gpus_have(gpus, processes.at[i].listed->gpu))
            add_process(view, &input, &processes.at[i]);
    free(processes.at);
    for (size_t i = 0; i < input.lease_count; i++)
        if (input.leases[i]->state != LEASE_WAITING &&
            (input.leases[i]->gpus & gpus || !view->card_count))
            add_lease(view, &input, input.leases[i]);
    add_queue(view, &input, gpus, session->identity.uid);
    view_sort(view);
}

static int in_order(const void *a, const void *b, void *key)
{
    const Item *left = a, *right = b;
    int order = compare(left->section, right->section);
    if (order || left->section == SECTION_QUEUE) /* the queue's order is its meaning */
        return order ? order : compare(left->place, right->place);
    const int orders[] = {[SORT_GPU] = strverscmp(left->gpus, right->gpus),
                          [SORT_MEMORY] = compare(right->memory, left->memory),
                          [SORT_AGE] = compare(right->age, left->age),
                          [SORT_USER] = strcmp(left->user, right->user)};
    order = orders[*(const SortKey *)key];
    return order ? order : compare(left->place, right->place);
}

void view_sort(View *view)
{
    if (view->item_count)
        qsort_r(view->items, view->item_count, sizeof(Item), in_order, &view->sort);
}

bool view_shows(const View *view, const Item *item)
{
    return strcasestr(item->user, view->filter) || strcasestr(item->command, view->filter) ||
           strcasestr(item->id, view->filter) ||
           (item->section != SECTION_QUEUE && strcasestr(item->note, view->filter));
}

bool view_has_selected(const View *view, const Item *item)
{
    const Item *selected = &view->selected;
    return same(item->id, selected->id) && item->start == selected->start &&
           same(item->gpus, selected->gpus) && view_shows(view, item);
}

void view_move(View *view, int steps)
{
    int shown = 0, current = UNKNOWN;
    for (size_t i = 0; i < view->item_count; i++) {
        if (view_has_selected(view, &view->items[i]))
            current = shown;
        shown += view_shows(view, &view->items[i]);
    }
    int64_t wanted = larger(smaller((int64_t)current + steps, shown - 1), 0);
    for (size_t i = 0; i < view->item_count; i++)
        if (view_shows(view, &view->items[i]) && wanted-- == 0)
            view->selected = view->items[i];
}
