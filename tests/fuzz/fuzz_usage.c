/* A user's files of use, and root's samples. */
#include "lease/unleased.h"
#include "scratch.h"

#include <unistd.h>

static const int64_t bounds[] = {0, 3600000, 86400000};

static void take_sum(void *context, uid_t uid, const char *gpu, size_t period, const UseSum *sum)
{
    (void)uid;
    REQUIRE(*gpu || sum->unleased > 0);
    REQUIRE(period + 1 < LENGTH(bounds));
    REQUIRE(sum->held >= 0 && sum->held <= bounds[period + 1] - bounds[period]);
    REQUIRE(sum->worked >= UNKNOWN && sum->worked <= sum->held && sum->waited >= 0);
    use_sum_add(context, sum);
}

static void check(char *text, size_t size)
{
    char use[64], unleased[64];
    snprintf(use, sizeof use, ".user.%u/1970-01-01.use", getuid());
    snprintf(unleased, sizeof unleased, ".user.%u/1970-01-01.unleased", getuid());
    put_parts(text, size, (const char *[]){use, unleased, NULL});
    UseSum total = NO_USE;
    UsageQuery query = {.bounds = bounds,
                        .period_count = LENGTH(bounds) - 1,
                        .on_sum = take_sum,
                        .context = &total};
    Error error;
    bool sampled[LENGTH(bounds)] = {0};
    REQUIRE(usage_read(&(Store){.path = scratch, .self = &(Identity){.uid = getuid()}}, &query,
                       &error));
    unleased_read(scratch, &query, sampled);
    REQUIRE(total.joules >= UNKNOWN && total.waited >= 0);
}
