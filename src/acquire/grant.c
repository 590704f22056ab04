#include "acquire/grant.h"

static bool has_mps(Session *session)
{
    PlanInput input = session_input(session);
    for (int i = 0; i < input.process_count; i++)
        if (input.processes[i].role == ROLE_SHARING_SERVER)
            return true;
    return session->environment.mps;
}

bool grant_check_style(Session *session, GpuSet candidates, IdStyle style, Error *error)
{
    if (style != IDS_INDEX)
        return true;
    if (snapshot_instances(session->snapshot) || has_mps(session))
        return fail(error, ERROR_IMPOSSIBLE,
                    "--ids index: under MIG or MPS a number could mean another GPU; leave it out");
    if (snapshot_is_plain(session->snapshot))
        return true;
    if (!session_number(session, error))
        return false;
    return !(candidates & ~list_to_set(&session->cuda_order)) ||
           fail(error, ERROR_IMPOSSIBLE,
                "--ids index: CUDA has no number for some of these GPUs; leave it out");
}

bool grant_describe(Grant *grant, Session *session, const GpuList *gpus, IdStyle style,
                    Error *error)
{
    const Snapshot *snapshot = session->snapshot;
    if (!grant_check_style(session, list_to_set(gpus), style, error))
        return false;
    grant->gpus = *gpus;
    Text labels = TEXT(grant->labels), uuids = TEXT(grant->uuids), mask = TEXT(grant->mask);
    text_add_labels(&labels, snapshot, gpus);
    text_add_uuids(&uuids, snapshot, gpus);
    if (!text_check_whole(&uuids, "the list of GPUs", error) ||
        !text_check_whole(&labels, "the list of GPUs", error))
        return false;
    bool plain = snapshot_is_plain(snapshot);
    if (style == IDS_UUID || (style == IDS_AUTO && (!plain || has_mps(session) ||
                                                    mask_is_by_uuid(session->environment.mask)))) {
        text_add(&mask, "%s", grant->uuids);
        return true;
    }
    /* CUDA numbers, in bus order, only the cards that it can open. */
    GpuSet numbered = plain ? snapshot_all(snapshot) : list_to_set(&session->cuda_order);
    for (int i = 0; i < gpus->count; i++)
        text_add(&mask, "%s%d", i ? "," : "", gpus_count(numbered & (gpu_bit(gpus->at[i]) - 1)));
    return true;
}
