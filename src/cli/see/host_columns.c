#include "cli/see/host_columns.h"
#include "cli/see/gpu_columns.h"

static void show_value(Cell *cell, const json_t *value, const char *unit)
{
    if (json_is_integer(value))
        text_add(&cell->text, "%" JSON_INTEGER_FORMAT "%s", json_integer_value(value), unit);
    else if (json_is_string(value))
        text_add(&cell->text, "%s", json_string_value(value));
}

static void show_bytes(Cell *cell, const json_t *value, const char *unused)
{
    (void)unused;
    if (json_is_integer(value) && json_integer_value(value) >= 0)
        cell_bytes(cell, json_integer_value(value));
}

static void show_members(Cell *cell, const json_t *list, const char *key)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        text_separate(&cell->text, ",");
        show_value(cell, json_object_get(json_array_get(list, i), key), "");
    }
}

// clang-format off
#define HOST_COLUMNS(X) \
    X(index, value, "") X(mig_index, value, "") X(label, value, "") X(cuda_index, value, "") \
    X(minor, value, "") X(uuid, value, "") X(pci_bus_id, value, "") X(name, value, "") \
    X(model, value, "") X(compute_capability, value, "") X(reason, value, "") \
    X(compute_mode, value, "") X(memory, value, "") X(memory_total, bytes, "") \
    X(memory_used, bytes, "") X(memory_free, bytes, "") X(utilization, value, "%") \
    X(temperature, value, "C") X(power, value, "W") X(who, value, "") X(kept_for, value, "") \
    X(health, value, "") X(ailment, value, "") X(vendor, value, "") \
    X(processes, members, "pid") X(leases, members, "id")
// clang-format on

#define DEFINE_FILL(key, kind, detail)                                                             \
    static void fill_##key(const void *row, Cell *cell)                                            \
    {                                                                                              \
        show_##kind(cell, json_object_get(((const HostRow *)row)->gpu, #key), detail);             \
    }
HOST_COLUMNS(DEFINE_FILL)

static void fill_host(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", ((const HostRow *)row)->host);
}

static void fill_state(const void *row, Cell *cell)
{
    const HostRow *line = row;
    if (line->gpu)
        show_value(cell, json_object_get(line->gpu, "state"), "");
    else
        text_add(&cell->text, "%s", line->state);
    cell->colour = COLOUR_RED;
    for (Availability state = GPU_FREE; state <= GPU_UNAVAILABLE; state++)
        if (same(cell->text.data, availability_name(state)))
            cell->colour = availability_colour(state);
}

#define LIST_FILL(key, kind, detail) {#key, fill_##key},

Table host_table(const Table *local, Column columns[MOST_COLUMNS])
{
    static const struct {
        const char *key;
        void (*fill)(const void *row, Cell *cell);
    } fills[] = {HOST_COLUMNS(LIST_FILL){"state", fill_state}};
    Table table = *local;
    columns[0] = (Column){"host", "HOST", 0, fill_host, NULL};
    table.shown[0] = &columns[0];
    table.shown_count = 1;
    for (size_t i = 0; i < local->shown_count && table.shown_count < MOST_COLUMNS; i++)
        for (size_t j = 0; j < LENGTH(fills); j++) {
            if (!same(fills[j].key, local->shown[i]->key))
                continue;
            Column *column = &columns[table.shown_count];
            *column = *local->shown[i];
            column->fill = fills[j].fill;
            table.shown[table.shown_count++] = column;
        }
    return table;
}
