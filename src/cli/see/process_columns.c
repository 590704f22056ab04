#include "cli/see/process_columns.h"
#include "base/units.h"

static const NamedProcess *entry_of(const void *row)
{
    return ((const ProcessRow *)row)->entry;
}

static const Gpu *card_of(const void *row)
{
    return &((const ProcessRow *)row)->snapshot->gpus[entry_of(row)->listed->gpu];
}

static void fill_pid(const void *row, Cell *cell)
{
    cell_number(cell, entry_of(row)->process.pid, "");
}

static void fill_user(const void *row, Cell *cell)
{
    cell_user(cell, entry_of(row)->process.uid);
}

static void fill_gpu(const void *row, Cell *cell)
{
    cell_number(cell, card_of(row)->index, "");
}

static void fill_label(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", card_of(row)->label);
}

static void fill_uuid(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", card_of(row)->uuid);
}

static void fill_inside(const void *row, Cell *cell)
{
    int number = ((const ProcessRow *)row)->cuda_index;
    cell->json = json_known(number);
    if (number != UNKNOWN)
        text_add(&cell->text, "%s%d", ((const ProcessRow *)row)->snapshot->terms->runtime_prefix,
                 number);
}

static void fill_memory(const void *row, Cell *cell)
{
    cell_bytes(cell, entry_of(row)->memory);
}

static void fill_age(const void *row, Cell *cell)
{
    if (entry_of(row)->known)
        cell_span(cell, clock_now() - process_started_at(&entry_of(row)->process));
}

static void fill_lease(const void *row, Cell *cell)
{
    if (entry_of(row)->lease)
        text_add(&cell->text, "%s", entry_of(row)->lease->id);
}

static void fill_state(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", process_state_key(named_process_state(entry_of(row))));
}

static void fill_orphan(const void *row, Cell *cell)
{
    cell_flag(cell, entry_of(row)->orphan);
}

static void fill_orphan_of(const void *row, Cell *cell)
{
    cell_number(cell, entry_of(row)->orphan ? entry_of(row)->listed->pid : UNKNOWN, "");
}

static void fill_outside_lease(const void *row, Cell *cell)
{
    cell_flag(cell, process_is_outside_lease(entry_of(row)->listed));
}

static void fill_intruder(const void *row, Cell *cell)
{
    cell_flag(cell, entry_of(row)->intruder);
}

static void fill_utilization(const void *row, Cell *cell)
{
    cell_number(cell, entry_of(row)->listed->utilization, "%");
}

static void fill_command(const void *row, Cell *cell)
{
    if (entry_of(row)->known)
        process_add_command(&cell->text, &entry_of(row)->process);
}

static void fill_note(const void *row, Cell *cell)
{
    text_add_process_note(&cell->text, entry_of(row));
    if (entry_of(row)->orphan || entry_of(row)->intruder ||
        process_is_outside_lease(entry_of(row)->listed))
        cell->colour = COLOUR_RED;
}

const Column process_columns[] = {
    {"pid", "PID", COLUMN_RIGHT, fill_pid, "the process"},
    {"user", "USER", 0, fill_user, "its owner"},
    {"gpu", "INDEX", COLUMN_RIGHT, fill_gpu, "the number of the card that it is on"},
    {"label", "GPU", COLUMN_RIGHT, fill_label, "the same as -g takes it: 1, or 1:0 under MIG"},
    {"uuid", "UUID", 0, fill_uuid, "that GPU's lasting identity"},
    {"cuda_index", "INSIDE", 0, fill_inside, "what CUDA or HIP calls that GPU inside the process"},
    {"memory_used", "MEMORY", COLUMN_RIGHT, fill_memory, "its memory there; bytes in JSON"},
    {"age", "AGE", COLUMN_RIGHT, fill_age, "since it started; seconds in JSON"},
    {"lease", "LEASE", 0, fill_lease, "the lease that it runs under"},
    {"state", "STATE", 0, fill_state, "running, orphan, outside_lease, desktop and so on"},
    {"orphan", "ORPHAN", 0, fill_orphan, "whether it holds a dead process's memory"},
    {"orphan_of", "OF", COLUMN_RIGHT, fill_orphan_of, "that dead process"},
    {"outside_lease", "OUTSIDE", 0, fill_outside_lease, "whether its lease is for other GPUs"},
    {"intruder", "INTRUDER", 0, fill_intruder, "whether another user has leased that GPU"},
    {"utilization", "UTIL", COLUMN_RIGHT | COLUMN_TEXT_ONLY, fill_utilization,
     "its percent of the GPU's last second"},
    {"note", "NOTE", COLUMN_TEXT_ONLY | COLUMN_MAY_BE_BLANK, fill_note, "its state, if unusual"},
    {"command", "COMMAND", COLUMN_SHRINKS, fill_command, "the start of its command line"},
    {0},
};
