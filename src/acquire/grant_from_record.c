#include "acquire/grant_from_record.h"

#include <stdio.h>
#include <stdlib.h>

static int count_entries(const char *list)
{
    int count = 0;
    for (char entry[UUID_SIZE]; list && text_next_entry(&list, entry, sizeof entry);)
        count++;
    return count;
}

bool grant_from_record(Grant *grant, Session *session, const Lease *lease)
{
    const char *const lists[] = {lease->labels, lease->uuids, lease->pci_ids, lease->mask};
    for (size_t i = 0; i < LENGTH(lists); i++)
        if (count_entries(lists[i]) != lease->count)
            return false;
    session_use_records(session, &lease, 1);
    GpuList all = list_from_set(snapshot_all(session->snapshot));
    grant_set_gpus(grant, &all);
    grant->file = NO_LEASE_FILE;
    COPY(grant->id, lease->id);
    COPY(grant->labels, lease->labels);
    COPY(grant->uuids, lease->uuids);
    COPY(grant->mask, lease->mask);
    return grant->gpus.count == lease->count;
}

static void select_entries(char *buffer, size_t size, const char *list, const GpuList *positions)
{
    Text text = text_over(buffer, size);
    for (int i = 0; i < positions->count; i++) {
        char entry[UUID_SIZE];
        const char *rest = list;
        for (int at = 0; at <= positions->at[i]; at++)
            text_next_entry(&rest, entry, sizeof entry);
        text_add(&text, "%s%s", i ? "," : "", entry);
    }
}

void grant_select(Grant *part, const Grant *whole, const GpuList *positions)
{
    COPY(part->id, whole->id);
    part->file = NO_LEASE_FILE;
    GpuList gpus = {0};
    for (int i = 0; i < positions->count; i++)
        list_add(&gpus, whole->gpus.at[positions->at[i]]);
    grant_set_gpus(part, &gpus);
    select_entries(part->labels, sizeof part->labels, whole->labels, positions);
    select_entries(part->uuids, sizeof part->uuids, whole->uuids, positions);
    select_entries(part->mask, sizeof part->mask, whole->mask, positions);
}

static int find_entry(const char *list, const char *wanted)
{
    char entry[UUID_SIZE];
    for (int at = 0; text_next_entry(&list, entry, sizeof entry); at++)
        if (same(entry, wanted))
            return at;
    return UNKNOWN;
}

bool grant_find_mask(const Grant *grant, const char *mask, GpuList *positions)
{
    positions->count = 0;
    for (char entry[UUID_SIZE]; text_next_entry(&mask, entry, sizeof entry);) {
        int at = find_entry(grant->mask, entry);
        if (at == UNKNOWN || at >= grant->gpus.count || list_find(positions, at) != UNKNOWN)
            return false;
        list_add(positions, at);
    }
    return positions->count > 0 && !*mask;
}
