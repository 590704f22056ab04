/* A job's states and its result, under a made-up clock. */
#include "unit.h"

#include "supervisor/step.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#define EXITED(status) W_EXITCODE(status, 0)
#define DIED_OF(signal) W_EXITCODE(0, signal)

static const JobPolicy USUAL = {.grace = 10 * SECOND, .may_signal = true, .heeds_hangup = true};

static Job job;
static int64_t now;
static bool has_stepped[JOB_ENDED + 1][JOB_ENDED + 1];
static uint64_t seed = 1;

static unsigned step(JobEvent event)
{
    event.now = now;
    JobStep next = job_step(&job, &event);
    has_stepped[job.state][next.job.state] = true;
    job = next.job;
    return next.actions;
}

static void begin(JobPolicy policy, int64_t time_limit)
{
    now = HOUR;
    job = job_waiting(&policy);
    assert_int_equal(step((JobEvent){.kind = EVENT_GRANTED, .time_limit = time_limit}),
                     ACTION_START);
}

static unsigned end_command(int wait_status)
{
    return step((JobEvent){.kind = EVENT_COMMAND_ENDED, .wait_status = wait_status});
}

static unsigned count(int processes, bool is_active)
{
    return step((JobEvent){.kind = EVENT_COUNTED, .processes = processes, .is_active = is_active});
}

static unsigned send_signal(int signal, bool is_from_init)
{
    return step(
        (JobEvent){.kind = EVENT_SIGNALLED, .signal = signal, .is_from_init = is_from_init});
}

static unsigned await_timer(void)
{
    assert_true(job_next_timer(&job) != FOREVER);
    now = larger(now, job_next_timer(&job));
    return step((JobEvent){.kind = EVENT_TIMER});
}

/* Nothing is left of the job. */
static void assert_ends_as(Outcome outcome, int status, const char *cause)
{
    count(0, false);
    if (job.state == JOB_SETTLING)
        await_timer();
    assert_int_equal(job.state, JOB_ENDED);
    assert_false(job.holds_lease);
    JobResult result = job_result(&job.facts);
    assert_int_equal(result.outcome, outcome);
    assert_int_equal(result.status, status);
    assert_string_equal(result.cause, cause);
}

TEST(the_status_of_the_command_decides)
{
    static const struct {
        int wait_status, status;
        const char *cause;
    } ends[] = {{EXITED(0), 0, ""},
                {EXITED(3), 3, "exited with status 3"},
                {DIED_OF(SIGSEGV), 139, "killed by SIGSEGV"},
                {EXITED(137), 137, "killed by SIGKILL"}};
    for (size_t i = 0; i < LENGTH(ends); i++) {
        begin(USUAL, 0);
        assert_int_equal(end_command(ends[i].wait_status), ACTION_COUNT);
        assert_ends_as(i ? OUTCOME_FAILED : OUTCOME_PASSED, ends[i].status, ends[i].cause);
    }
}

TEST(a_job_that_was_told_to_stop_is_cancelled_however_long_it_saves)
{
    for (int64_t saving = MILLISECOND; saving < 30 * DAY; saving *= 10) {
        begin(USUAL, 0);
        assert_int_equal(send_signal(SIGTERM, false), ACTION_FORWARD_SIGNAL);
        assert_true(job_next_timer(&job) == FOREVER);
        now += saving;
        end_command(EXITED(0));
        assert_ends_as(OUTCOME_CANCELLED, 0, "stopped by SIGTERM");
    }
}

TEST(other_signals_and_a_hangup_under_nohup_stop_nothing)
{
    JobPolicy under_nohup = USUAL;
    under_nohup.heeds_hangup = false;
    begin(under_nohup, 0);
    assert_int_equal(send_signal(SIGUSR1, false), ACTION_FORWARD_SIGNAL);
    send_signal(SIGHUP, false);
    end_command(EXITED(0));
    assert_ends_as(OUTCOME_PASSED, 0, "");
}

TEST(a_shutdown_loses_a_job_in_whatever_order_its_signals_come)
{
    const char *cause = "stopped by the system, as at a shutdown or a logout";
    begin(USUAL, 0);
    send_signal(SIGHUP, true);
    end_command(EXITED(0));
    assert_ends_as(OUTCOME_LOST, 0, cause);

    begin(USUAL, 0);
    now += HOUR;
    end_command(EXITED(0));
    assert_int_equal(count(0, false), ACTION_END_LEASE); /* settling holds no GPU */
    assert_int_equal(job.state, JOB_SETTLING);
    send_signal(SIGTERM, true);
    assert_ends_as(OUTCOME_LOST, 0, cause);

    job = job_waiting(&USUAL);
    send_signal(SIGHUP, true);
    assert_ends_as(OUTCOME_LOST, 128 + SIGHUP, cause);
}

TEST(quiet_leftovers_free_the_card_but_give_no_result)
{
    begin(USUAL, 0);
    int64_t ended_at = now;
    end_command(EXITED(0));
    unsigned actions = count(1, true);
    assert_int_equal(actions, ACTION_SHOW_LEFTOVERS);
    while (!(actions & ACTION_END_LEASE)) {
        assert_int_equal(await_timer(), ACTION_COUNT);
        actions = count(1, false);
    }
    assert_in_range(now - ended_at, MINUTE, MINUTE + 10 * SECOND);
    while (now - ended_at < DAY) {
        await_timer();
        assert_int_equal(count(1, false), 0);
    }
    assert_int_equal(job.state, JOB_LEFTOVERS);
    step((JobEvent){.kind = EVENT_BACKGROUND_ENDED, .wait_status = EXITED(7)});
    assert_ends_as(OUTCOME_FAILED, 7, "work in its background failed: exited with status 7");
}

TEST(leftovers_that_work_keep_the_card)
{
    begin(USUAL, 0);
    end_command(EXITED(0));
    for (int64_t until = now + HOUR; now < until; await_timer())
        assert_false(count(1, true) & ACTION_END_LEASE);
}

TEST(ending_only_leftovers_keeps_the_result_of_the_command)
{
    begin(USUAL, 0);
    end_command(EXITED(0));
    count(1, false);
    assert_true(step((JobEvent){.kind = EVENT_KILLED_IDLE, .grace = SECOND}) & ACTION_TERMINATE);
    step((JobEvent){.kind = EVENT_BACKGROUND_ENDED, .wait_status = DIED_OF(SIGTERM)});
    assert_ends_as(OUTCOME_PASSED, 0, "what it left behind was ended");
}

TEST(a_time_limit_sends_term_and_after_the_grace_kill)
{
    begin(USUAL, 12 * HOUR);
    int64_t limit_at = now + 12 * HOUR;
    assert_int_equal(await_timer(), ACTION_TERMINATE | ACTION_COUNT);
    assert_true(now == limit_at);
    while (job.state == JOB_TERMINATING) {
        count(1, true);
        await_timer();
    }
    assert_int_equal(job.state, JOB_KILLING);
    assert_true(now == limit_at + USUAL.grace);
    end_command(DIED_OF(SIGKILL));
    assert_ends_as(OUTCOME_FAILED, 124, "reached its time limit of 12h");
}

TEST(a_command_that_cannot_be_started_fails_with_that_cause)
{
    begin(USUAL, 0);
    JobFacts refusal = {
        .wait_status = EXITED(127), .refusal = REFUSAL_ERROR, .detail = "no such file"};
    assert_int_equal(step((JobEvent){.kind = EVENT_REFUSED, .facts = &refusal}), ACTION_END_LEASE);
    assert_ends_as(OUTCOME_FAILED, 127, "no such file");
}

TEST(time_that_is_spent_parked_does_not_count)
{
    begin(USUAL, MINUTE);
    step((JobEvent){.kind = EVENT_MOVED, .is_parked = true, .limit_at = FOREVER});
    now += DAY;
    assert_int_equal(step((JobEvent){.kind = EVENT_TIMER}), 0);
    step((JobEvent){.kind = EVENT_MOVED, .limit_at = now + MINUTE});
    assert_true(job_next_timer(&job) == now + MINUTE);
}

TEST(a_process_that_survives_kill_is_given_up)
{
    begin(USUAL, 0);
    step((JobEvent){.kind = EVENT_KILLED, .grace = SECOND});
    while (!(count(1, true) & ACTION_END_LEASE))
        await_timer();
    assert_int_equal(job.facts.survivors, 1);
    assert_ends_as(OUTCOME_CANCELLED, 137, "ended by gpuset kill");
}

TEST(a_yielder_that_is_ended_queues_again_unless_it_was_killed)
{
    JobPolicy yields = USUAL;
    yields.yields = yields.queues_again = true;
    begin(yields, 0);
    step((JobEvent){.kind = EVENT_PREEMPTED});
    end_command(DIED_OF(SIGTERM));
    assert_int_equal(count(0, false), ACTION_END_LEASE | ACTION_QUEUE_AGAIN);
    assert_int_equal(job.state, JOB_WAITING);

    begin(yields, 0);
    step((JobEvent){.kind = EVENT_PREEMPTED});
    step((JobEvent){.kind = EVENT_KILLED, .grace = SECOND});
    end_command(DIED_OF(SIGTERM));
    assert_ends_as(OUTCOME_CANCELLED, 143, "ended by gpuset kill");
}

static JobEvent any_event(void)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1};
    static const int statuses[] = {EXITED(0), EXITED(0), EXITED(1), DIED_OF(SIGTERM)};
    return (JobEvent){.kind = (EventKind)(EVENT_COMMAND_ENDED +
                                          pick(&seed, EVENT_TIMER - EVENT_COMMAND_ENDED + 1)),
                      .signal = signals[pick(&seed, LENGTH(signals))],
                      .wait_status = statuses[pick(&seed, LENGTH(statuses))],
                      .is_from_init = pick(&seed, 4) == 0,
                      .processes = pick(&seed, 2),
                      .limit_at = now + MINUTE,
                      .grace = SECOND};
}

/* The assertions in step.c take part too. */
TEST(no_order_of_events_passes_a_job_that_was_cut_off_or_ends_its_lease_twice)
{
    int passed = 0;
    for (int round = 0; round < 20000; round++) {
        JobPolicy policy = USUAL;
        policy.cleanup = (Cleanup)pick(&seed, 3);
        policy.yields = policy.queues_again = pick(&seed, 2);
        begin(policy, pick(&seed, 2) * MINUTE);
        bool was_cut_off = false;
        int lease_ends = 0;
        while (job.state != JOB_ENDED && job.state != JOB_WAITING) {
            JobEvent event = any_event();
            if (event.kind == EVENT_COMMAND_ENDED && !job.command_runs)
                continue;
            bool runs = job.command_runs;
            now += pick(&seed, 20) * SECOND;
            unsigned actions = step(event);
            lease_ends += !!(actions & ACTION_END_LEASE);
            was_cut_off |= runs && (actions & (ACTION_TERMINATE | ACTION_KILL) ||
                                    (event.kind == EVENT_SIGNALLED && event.signal != SIGUSR1));
        }
        assert_int_equal(lease_ends, 1);
        bool has_passed =
            job.state == JOB_ENDED && job_result(&job.facts).outcome == OUTCOME_PASSED;
        assert_false(has_passed && (was_cut_off || job.facts.wait_status != 0));
        passed += has_passed;
    }
    assert_true(passed > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_status_of_the_command_decides),
        cmocka_unit_test(a_job_that_was_told_to_stop_is_cancelled_however_long_it_saves),
        cmocka_unit_test(other_signals_and_a_hangup_under_nohup_stop_nothing),
        cmocka_unit_test(a_shutdown_loses_a_job_in_whatever_order_its_signals_come),
        cmocka_unit_test(quiet_leftovers_free_the_card_but_give_no_result),
        cmocka_unit_test(leftovers_that_work_keep_the_card),
        cmocka_unit_test(ending_only_leftovers_keeps_the_result_of_the_command),
        cmocka_unit_test(a_time_limit_sends_term_and_after_the_grace_kill),
        cmocka_unit_test(a_command_that_cannot_be_started_fails_with_that_cause),
        cmocka_unit_test(time_that_is_spent_parked_does_not_count),
        cmocka_unit_test(a_process_that_survives_kill_is_given_up),
        cmocka_unit_test(a_yielder_that_is_ended_queues_again_unless_it_was_killed),
        cmocka_unit_test(no_order_of_events_passes_a_job_that_was_cut_off_or_ends_its_lease_twice),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    /* tests/project/test_docs.py holds the manual's table against this. */
    for (JobState from = 0; from <= JOB_ENDED; from++)
        for (JobState to = 0; to <= JOB_ENDED; to++)
            if (from != to && has_stepped[from][to])
                printf("%s -> %s\n", job_state_name(from), job_state_name(to));
    return failures;
}
