#include "base/units.h"
#include "cli/command.h"
#include "observe/explain.h"

#include <stdlib.h>

/* This is the command that people turn to when the driver hangs. */
#define DRIVER_ALLOWANCE (3 * SECOND)

typedef struct {
    const PlanInput *input;
    const Lease *lease;
    const Decision *decision; /* NULL for a lease */
    int position;
} Row;

static const Lease *lease_of(const void *row)
{
    return ((const Row *)row)->lease;
}

static void fill_position(const void *row, Cell *cell)
{
    cell_number(cell, ((const Row *)row)->position, "");
}

static void fill_id(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", lease_of(row)->id);
}

static void fill_user(const void *row, Cell *cell)
{
    cell_user(cell, lease_of(row)->uid);
}

static void fill_pid(const void *row, Cell *cell)
{
    cell_number(cell, lease_of(row)->pid ? lease_of(row)->pid : UNKNOWN, "");
}

static void fill_kind(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", lease_kind_name(lease_of(row)->kind));
}

static void fill_gpus(const void *row, Cell *cell)
{
    const Row *line = row;
    GpuList gpus = list_from_set(line->lease->gpus);
    text_add_labels(&cell->text, line->input->snapshot, &gpus);
    cell->json = json_array();
    for (int i = 0; i < gpus.count; i++)
        json_array_append_new(cell->json,
                              json_known(line->input->snapshot->gpus[gpus.at[i]].index));
}

static void fill_uuids(const void *row, Cell *cell)
{
    cell->json = json_array();
    char uuid[UUID_SIZE];
    for (const char *rest = lease_of(row)->uuids; text_next_entry(&rest, uuid, sizeof uuid);)
        json_array_append_new(cell->json, json_text(uuid));
}

static void fill_count(const void *row, Cell *cell)
{
    cell_number(cell, lease_of(row)->count, "");
}

static void fill_share(const void *row, Cell *cell)
{
    cell_flag(cell, lease_of(row)->share);
}

static void fill_memory(const void *row, Cell *cell)
{
    cell_bytes(cell, lease_of(row)->memory ? lease_of(row)->memory : UNKNOWN);
}

static void fill_age(const void *row, Cell *cell)
{
    cell_span(cell, ((const Row *)row)->input->now - lease_of(row)->since);
}

static void fill_time_left(const void *row, Cell *cell)
{
    int64_t until = lease_of(row)->until;
    cell_span(cell, until ? until - ((const Row *)row)->input->now : UNKNOWN);
}

static void fill_parent(const void *row, Cell *cell)
{
    const char *parents = lease_of(row)->parents;
    text_add(&cell->text, "%.*s", (int)strcspn(parents, ","), parents);
}

static void fill_command(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", lease_of(row)->command);
}

static void fill_note(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", lease_of(row)->note);
}

static int idleness(const Row *row)
{
    return lease_is_idle(row->input, row->lease);
}

static void fill_idle(const void *row, Cell *cell)
{
    if (idleness(row) != UNKNOWN)
        cell_flag(cell, idleness(row));
}

static void fill_leftovers(const void *row, Cell *cell)
{
    cell_flag(cell, lease_of(row)->kept_by == KEPT_BY_LEFTOVERS);
}

static void fill_stopped(const void *row, Cell *cell)
{
    cell_flag(cell, lease_of(row)->stopped);
}

static void fill_state(const void *row, Cell *cell)
{
    const Lease *lease = lease_of(row);
    Text *text = &cell->text;
    if (lease->until) {
        text_add_time(text, (lease->until - ((const Row *)row)->input->now) / SECOND * SECOND);
        text_add(text, " left");
    }
    const char *marks[] = {lease->kept_by == KEPT_BY_LEFTOVERS ? "leftovers" : NULL,
                           lease->stopped ? "stopped" : NULL, lease->share ? "shared" : NULL,
                           lease->parents[0] ? "nested" : NULL,
                           idleness(row) == 1 ? "no GPU process" : NULL};
    for (size_t i = 0; i < LENGTH(marks); i++)
        if (marks[i]) {
            text_separate(text, ", ");
            text_add(text, "%s", marks[i]);
        }
    if (text->length == 0)
        text_add(text, idleness(row) == 0 ? "working" : "held");
    cell->colour = idleness(row) == 1 ? COLOUR_YELLOW : COLOUR_NONE;
}

static void fill_what(const void *row, Cell *cell)
{
    const Lease *lease = lease_of(row);
    text_add(&cell->text, "%s",
             lease->note[0]      ? lease->note
             : lease->command[0] ? lease->command
                                 : lease_kind_name(lease->kind));
}

static void fill_reason(const void *row, Cell *cell)
{
    const Row *line = row;
    if (line->input->assume_idle && line->decision->verdict == VERDICT_START)
        text_add(&cell->text, "no lease is in its way, and the driver does not tell what is");
    else
        explain_wait(&cell->text, line->input, line->decision, NO_USER);
}

#define COMMON_COLUMNS                                                                             \
    {"id", "ID", 0, fill_id, ""}, {"user", "USER", 0, fill_user, ""},                              \
        {"pid", "PID", COLUMN_RIGHT, fill_pid, ""}, {"kind", "KIND", 0, fill_kind, ""},            \
        {"gpus", "GPUS", COLUMN_SHRINKS, fill_gpus, ""}, {"uuids", "UUIDS", 0, fill_uuids, ""},    \
        {"count", "N", COLUMN_RIGHT, fill_count, ""}, {"share", "SHARE", 0, fill_share, ""},       \
        {"memory", "MEM", 0, fill_memory, ""}, {"age", "AGE", COLUMN_RIGHT, fill_age, ""},         \
        {"parent", "PARENT", 0, fill_parent, ""}, {"stopped", "STOPPED", 0, fill_stopped, ""},     \
        {"command", "COMMAND", 0, fill_command, ""},                                               \
    {                                                                                              \
        "note", "NOTE", 0, fill_note, ""                                                           \
    }

static const Column lease_columns[] = {
    COMMON_COLUMNS,
    {"time_left", "LEFT", 0, fill_time_left, ""},
    {"idle", "IDLE", 0, fill_idle, ""},
    {"leftovers", "LEFTOVERS", 0, fill_leftovers, ""},
    {"state", "STATE", COLUMN_TEXT_ONLY, fill_state, ""},
    {"what", "WHAT", COLUMN_TEXT_ONLY | COLUMN_SHRINKS, fill_what, ""},
    {0},
};

static const Column waiter_columns[] = {
    {"position", "#", COLUMN_RIGHT, fill_position, ""},
    COMMON_COLUMNS,
    {"reason", "WAITS BECAUSE", 0, fill_reason, ""},
    {0},
};

static bool observe(Session *session, PlanInput *input, Error *error)
{
    session_set_timeout(
        session, (Timeout){.limit = smaller(session->config.driver_timeout, DRIVER_ALLOWANCE)});
    if (!session_read_leases(session, SCAN_ALL, error))
        return false;
    bool blind = session->store.live_count > 0 && !session_survey(session, 0, error);
    if (blind) {
        print_message("showing the records alone, without the driver, which %s",
                      error->cause == CAUSE_DRIVER_HUNG ? "is slow or hung"
                                                        : "fails (see 'gpuset ls')");
        if (!session_read_leases(session, SCAN_ALL, error))
            return false;
        session_use_records(session, session->store.live, session->store.live_count);
    }
    *input = session_input(session);
    input->assume_idle = blind;
    return true;
}

static void show(json_t *document, const char *key, const Column *columns, const char *defaults,
                 const Row *rows, size_t count)
{
    Table table;
    Error ignored;
    table_choose(&table, columns, defaults, NULL, &ignored);
    if (document)
        json_object_set_new(document, key, table_json(&table, rows, sizeof *rows, count));
    else if (count > 0)
        table_print(&table, rows, sizeof *rows, count);
}

static int run(const Arguments *arguments, Session *session)
{
    PlanInput input;
    Error error;
    if (!observe(session, &input, &error))
        return command_fail(arguments, &error);
    Row *rows = allocate(input.lease_count, sizeof *rows);
    Decision *decisions = allocate(input.lease_count, sizeof *decisions);
    size_t held = 0, waiting = 0;
    bool decided = queue_decide_all(&input, decisions, &waiting) || fail_no_memory(&error);
    for (size_t i = 0; i < input.lease_count; i++)
        if (input.leases[i]->state != LEASE_WAITING)
            rows[held++] = (Row){.input = &input, .lease = input.leases[i]};
    for (size_t i = 0; decided && i < waiting; i++)
        rows[held + i] = (Row){&input, decisions[i].waiter, &decisions[i], (int)i + 1};

    json_t *document = argument(arguments, "json") ? json_document() : NULL;
    show(document, "leases", lease_columns, "id,user,gpus,age,state,what", rows, held);
    if (!document && (held > 0) == (waiting > 0))
        puts(held ? "" : "No GPU is leased, and nobody is waiting.");
    show(document, "waiting", waiter_columns, "position,id,user,count,age,reason", rows + held,
         decided ? waiting : 0);
    if (document)
        print_json(document);
    free(decisions);
    free(rows);
    return decided ? EXIT_SUCCESS : command_fail(arguments, &error);
}

static const Option options[] = {OPTION_JSON, {0}};

const Command command_queue = {
    .name = "queue",
    .summary = "show the leases, and who waits for what",
    .usage = "[OPTIONS]",
    .description = "Shows the leases, then the waiters in the order of their turns, each with its\n"
                   "reason. Users who hold fewer GPUs go first; then those who came first.",
    .examples = "gpuset queue\n"
                "gpuset queue --json",
    .options = options,
    .warns_of_config = true,
    .run = run,
};
