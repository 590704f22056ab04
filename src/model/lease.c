#include "model/lease.h"

bool lease_encloses(const Lease *outer, const Lease *inner)
{
    /* Only its owner, or root, can divide a lease: `parents` is the inner owner's word. It ends
     * with the outer's, so asking for a longer one keeps a lease from hiding inside itself. */
    return inner->parents[0] && !outer->waiting && (inner->uid == outer->uid || inner->uid == 0) &&
           text_has_word(inner->parents, outer->id) &&
           strlen(inner->parents) > strlen(outer->parents);
}

bool lease_is(const Lease *a, const Lease *b)
{
    return a->uid == b->uid && same(a->id, b->id);
}

bool lease_precedes(const Lease *a, const Lease *b)
{
    bool alike = a->uid == b->uid && a->kind == b->kind && a->share == b->share &&
                 a->per_gpu == b->per_gpu && a->named == b->named && same(a->parents, b->parents);
    return alike && (b->gpus & ~a->gpus) == 0 && a->count <= b->count && a->memory <= b->memory &&
           lease_compare_arrival(a, b) < 0;
}

int lease_compare_arrival(const Lease *a, const Lease *b)
{
    return a->since != b->since ? compare(a->since, b->since) : strcmp(a->id, b->id);
}

const char *lease_kind_name(LeaseKind kind)
{
    static const char *const names[] = {"job", "shell", "reservation"};
    return names[kind];
}
