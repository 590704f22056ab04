#include "batch/usual_length.h"

#include <stdlib.h>

static int ascending(const void *a, const void *b)
{
    return compare(*(const int64_t *)a, *(const int64_t *)b);
}

void usual_length_add(UsualLength *lengths, int64_t length)
{
    lengths->latest[lengths->count++ % LENGTHS_REMEMBERED] = length;
    size_t count = (size_t)smaller((int64_t)lengths->count, LENGTHS_REMEMBERED);
    int64_t sorted[LENGTHS_REMEMBERED];
    memcpy(sorted, lengths->latest, sizeof sorted);
    qsort(sorted, count, sizeof sorted[0], ascending);
    lengths->usual = sorted[count / 2];
}
