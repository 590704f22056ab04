/* Another user's record, from its text to the planner and the words that describe it. */
#include "fuzz.h"
#include "lease/record.h"
#include "observe/explain_wait.h"
#include "plan/plan.h"

static void check_round_trip(const Record *record)
{
    static char first[8 * RECORD_SIZE], copy[sizeof first], second[sizeof first];
    Text formatted = TEXT(first), again = TEXT(second);
    record_format(record, &formatted);
    COPY(copy, first);
    Record reread;
    REQUIRE(record_parse(copy, &reread) == RECORD_VALID);
    record_format(&reread, &again);
    REQUIRE(same(first, second));
}

static void check_plan(Lease *foreign, int limit)
{
    const Snapshot *machine = sample_machine();
    foreign->uid = 1;
    foreign->gpus = snapshot_find_uuids(machine, foreign->uuids);
    Lease held = {.id = "1-a", .uid = 1, .gpus = gpu_bit(4), .count = 1, .parents = ""};
    Lease ours = {.id = "2-a",
                  .uid = 2,
                  .state = LEASE_WAITING,
                  .since = 9,
                  .gpus = 3,
                  .count = 1,
                  .parents = ""};
    const Lease *leases[] = {&held, foreign, &ours};
    PlanInput input = {.snapshot = machine,
                       .leases = leases,
                       .lease_count = LENGTH(leases),
                       .now = DAY,
                       .patience = HOUR,
                       .rules.values[RULE_MAX_GPUS] = limit};
    Plan plan;
    REQUIRE(plan_make(&input, &plan));
    for (const Decision *decision = plan.decisions; decision < plan.decisions + plan.count;
         decision++) {
        char buffer[MESSAGE_SIZE];
        Text reason = TEXT(buffer);
        explain_wait(&reason, &input, decision, ours.uid, 40);
        bool exclusive = foreign->state != LEASE_WAITING && !foreign->share &&
                         !foreign->inside_shared && !lease_encloses(&held, foreign);
        REQUIRE(decision->waiter != &ours || !exclusive || !(decision->gpus & foreign->gpus));
    }
    plan_free(&plan);
}

static void check(char *text, size_t size)
{
    Record record;
    if (size > RECORD_SIZE || record_parse(text, &record) != RECORD_VALID)
        return;
    REQUIRE(record.lease.pid >= 0); /* kill() takes a negative one for a group */
    check_round_trip(&record);
    check_plan(&record.lease, 0);
    check_plan(&record.lease, 2);
}
