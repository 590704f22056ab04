#include "cli/fix/kill_columns.h"

#include <stdlib.h>

typedef struct {
    const Snapshot *snapshot;
    const Target *target;
} TargetRow;

static const Target *target_of(const void *row)
{
    return ((const TargetRow *)row)->target;
}

static void fill_pid(const void *row, Cell *cell)
{
    cell_number(cell, target_of(row)->process.pid, "");
}

static void fill_user(const void *row, Cell *cell)
{
    cell_user(cell, target_of(row)->process.uid);
}

static void fill_gpus(const void *row, Cell *cell)
{
    GpuList gpus = list_from_set(target_of(row)->gpus);
    text_add_labels(&cell->text, ((const TargetRow *)row)->snapshot, &gpus);
    cell->json = json_cards(cell->text.data);
}

static void fill_memory(const void *row, Cell *cell)
{
    cell_bytes(cell, target_of(row)->memory);
}

static void fill_note(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", target_of(row)->why);
}

static void fill_command(const void *row, Cell *cell)
{
    process_add_command(&cell->text, &target_of(row)->process);
}

static void fill_job(const void *row, Cell *cell)
{
    cell_text(cell, target_of(row)->job);
}

static void fill_line(const void *row, Cell *cell)
{
    cell_number(cell, target_of(row)->line ? target_of(row)->line : UNKNOWN, "");
}

/* The caller frees the rows. */
static TargetRow *prepare(Table *table, const Snapshot *snapshot, const Targets *targets)
{
    static const Column columns[] = {
        {"pid", "PID", COLUMN_RIGHT, fill_pid, NULL},
        {"user", "USER", 0, fill_user, NULL},
        {"gpus", "GPU", COLUMN_RIGHT, fill_gpus, NULL},
        {"memory_used", "MEMORY", COLUMN_RIGHT, fill_memory, NULL},
        {"note", "NOTE", 0, fill_note, NULL},
        {"command", "COMMAND", COLUMN_SHRINKS, fill_command, NULL},
        {"job", "JOB", 0, fill_job, NULL},
        {"line", "LINE", 0, fill_line, NULL},
        {0},
    };
    TargetRow *rows = allocate(targets->count, sizeof *rows);
    for (size_t i = 0; i < targets->count; i++)
        rows[i] = (TargetRow){snapshot, &targets->at[i]};
    Error unused;
    table_choose(table, columns, "pid,user,gpus,memory_used,note,command", NULL, &unused);
    return rows;
}

void print_targets(const Snapshot *snapshot, const Targets *targets)
{
    Table table;
    TargetRow *rows = prepare(&table, snapshot, targets);
    table_print(&table, rows, sizeof *rows, targets->count);
    fflush(stdout);
    free(rows);
}

json_t *targets_json(const Snapshot *snapshot, const Targets *targets)
{
    Table table;
    TargetRow *rows = prepare(&table, snapshot, targets);
    json_t *list = table_json(&table, rows, sizeof *rows, targets->count);
    free(rows);
    return list;
}
