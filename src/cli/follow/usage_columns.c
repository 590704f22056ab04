#include "cli/follow/usage_columns.h"

#include <stdlib.h>

#include "base/units.h"

enum { BAR_WIDTH = 24 };

static const UseSum *sum_of(const void *row)
{
    return &((const UsageRow *)row)->sum;
}

void cell_hours(Cell *cell, int64_t milliseconds)
{
    if (milliseconds == UNKNOWN)
        return;
    /* JSON's reals have six digits here. */
    cell->json = milliseconds < 1000000 && milliseconds % 1000
                     ? json_real((double)milliseconds / 1000)
                     : json_integer(milliseconds / 1000);
    if (milliseconds < 3600000)
        text_add_time(&cell->text, milliseconds / 1000 * SECOND);
    else
        text_add(&cell->text, "%.1fh", (double)milliseconds / 3600000);
}

void cell_energy(Cell *cell, int64_t joules)
{
    cell->json = json_known(joules);
    if (joules != UNKNOWN)
        text_add(&cell->text, joules < 3600000 ? "%.3f kWh" : "%.1f kWh", (double)joules / 3600000);
}

static void fill_name(const void *row, Cell *cell)
{
    cell_text(cell, ((const UsageRow *)row)->name);
}

void fill_usage_gpu(const void *row, Cell *cell)
{
    fill_name(row, cell);
    if (!strchr(cell->text.data, ':'))
        cell->json = json_integer(strtol(cell->text.data, NULL, 10));
}

static void fill_held(const void *row, Cell *cell)
{
    cell_hours(cell, sum_of(row)->held);
}

static void fill_working(const void *row, Cell *cell)
{
    cell_hours(cell, sum_of(row)->worked);
}

static void fill_unmeasured(const void *row, Cell *cell)
{
    cell_hours(cell, use_sum_unmeasured(sum_of(row)));
}

static void fill_waited(const void *row, Cell *cell)
{
    cell_hours(cell, sum_of(row)->waited);
}

static void fill_unleased(const void *row, Cell *cell)
{
    cell_hours(cell, sum_of(row)->unleased);
}

static void fill_energy(const void *row, Cell *cell)
{
    cell_energy(cell, sum_of(row)->joules);
}

static void fill_bar(const void *row, Cell *cell)
{
    double unit = (double)larger(((const UsageRow *)row)->most_held, 1) / BAR_WIDTH;
    int held =
            (int)larger((int64_t)((double)sum_of(row)->held / unit + 0.5), sum_of(row)->held > 0),
        worked = (int)((double)sum_of(row)->worked / unit + 0.5),
        unmeasured = (int)((double)use_sum_unmeasured(sum_of(row)) / unit + 0.5);
    bool unicode = wants_unicode();
    for (int i = 0; i < held; i++)
        text_add(&cell->text, "%s",
                 i < worked               ? (unicode ? "█" : "#")
                 : i >= held - unmeasured ? "?"
                                          : (unicode ? "░" : "."));
    cell->colour = COLOUR_CYAN;
}

const Column usage_columns[] = {
    {"user", "USER", COLUMN_SHRINKS, fill_name, "or gpu, or day, as --by has it"},
    {"held", "HELD", COLUMN_RIGHT, fill_held,
     "GPU time under a lease; GPU-seconds in JSON and CSV"},
    {"working", "WORKING", COLUMN_RIGHT, fill_working, "the part of it in which kernels ran"},
    {"unmeasured", "UNMEASURED", COLUMN_RIGHT, fill_unmeasured,
     "the part of it in which nobody could tell"},
    {"waited", "WAITED", COLUMN_RIGHT, fill_waited,
     "time in the queue, for each GPU that was then given"},
    {"unleased", "UNLEASED", COLUMN_RIGHT, fill_unleased,
     "time on a GPU without a lease; null unless root takes samples"},
    {"energy", "ENERGY", COLUMN_RIGHT, fill_energy,
     "what the cards drew meanwhile; joules in JSON and CSV"},
    {"bar", "WORKING OF HELD", COLUMN_TEXT_ONLY, fill_bar, "held, working and unmeasured as a bar"},
    {0},
};
