#include "library/context.h"

#define BETWEEN_ROUNDS SECOND

/* Waits for a card, then tries the others that are free. `refused` gets those that gave no context.
 */
static gpuset_gpus *try_each_card(ProcessView *view, Request request, Waiting *waiting,
                                  GpuSet *refused, Error *error)
{
    gpuset_gpus *lease;
    while (
        (lease = library_take(view, &request, waiting, error)) &&
        !view->session.vendor->own_runtime.enter(lease->at[0].cuda_index, &lease->context, error)) {
        *refused |= gpu_bit(view->cuda.at[lease->at[0].cuda_index]);
        Text excluded = text_after(request.exclude, sizeof request.exclude);
        text_separate(&excluded, ",");
        text_add(&excluded, "%s", lease->at[0].gpu.label);
        text_check_whole(&excluded, "exclude", error);
        request.wait = 0;
        library_give_back(lease);
        lease = NULL;
        if (error->kind != ERROR_BUSY)
            break;
    }
    return lease;
}

gpuset_gpus *take_with_context(ProcessView *view, const Request *request, Waiting *waiting,
                               Error *error)
{
    int64_t began = clock_now();
    Request round = *request;
    round.count = 1;
    for (;;) {
        GpuSet refused = 0;
        gpuset_gpus *lease = try_each_card(view, round, waiting, &refused, error);
        if (lease || !refused || waiting->given_up ||
            (error->kind != ERROR_BUSY && error->kind != ERROR_IMPOSSIBLE))
            return lease;
        char buffer[MESSAGE_SIZE];
        Text reason = TEXT(buffer);
        text_add(&reason, "waiting for 1 GPU: ");
        size_t cause = reason.length;
        text_add_gpus(&reason, view->session.snapshot, refused);
        text_add(&reason, " had no place for a context, and no other is free");
        int64_t left = request->wait - (clock_now() - began);
        if (left <= 0) {
            error_set(error, ERROR_BUSY, "%s; wait longer, or try again later", buffer + cause);
            return NULL;
        }
        if (!waiting_goes_on(waiting, buffer, error))
            return NULL;
        clock_sleep(smaller(left, BETWEEN_ROUNDS));
        if (request->wait != FOREVER)
            round.wait = larger(left - BETWEEN_ROUNDS, 0);
    }
}
