#include "history/entry.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/units.h"
#include "host/process.h"
#include "lease/record.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SCHEMA = 1, MOVES_SIZE = 16384, LARGEST_FILE = 64 << 20 };

typedef enum { TYPE_TEXT, TYPE_NUMBER, TYPE_FLAG } FieldType;

typedef struct {
    const char *key;
    FieldType type;
    size_t offset;
} EntryField;

// clang-format off
#define FIELD(type, member) {#member, TYPE_##type, offsetof(Entry, member)}
// clang-format on

static const EntryField fields[] = {
    FIELD(TEXT, id),        FIELD(TEXT, name),       FIELD(TEXT, command),
    FIELD(TEXT, folder),    FIELD(TEXT, gpus),       FIELD(TEXT, log),
    FIELD(TEXT, host),      FIELD(TEXT, cause),      FIELD(TEXT, note),
    FIELD(TEXT, warning),   FIELD(NUMBER, sequence), FIELD(NUMBER, submitted),
    FIELD(NUMBER, started), FIELD(NUMBER, ended),    FIELD(NUMBER, peak_memory),
    FIELD(TEXT, moves),     FIELD(TEXT, boot),       FIELD(NUMBER, pid_namespace),
    FIELD(NUMBER, pid),     FIELD(NUMBER, start),    FIELD(FLAG, learns_status),
    FIELD(FLAG, detached),  FIELD(FLAG, cancelled),  FIELD(FLAG, command_passed),
    FIELD(FLAG, shutdown),  FIELD(TEXT, history),    FIELD(FLAG, cleanup),
    FIELD(NUMBER, grace),   FIELD(TEXT, killer),     FIELD(TEXT, after),
    FIELD(TEXT, rerun),     FIELD(TEXT, file),       FIELD(TEXT, logs),
    FIELD(TEXT, shell),     FIELD(NUMBER, retries),  FIELD(NUMBER, paused),
    FIELD(NUMBER, resumed), FIELD(FLAG, on_slurm),   FIELD(TEXT, batch),
    FIELD(TEXT, key),       FIELD(TEXT, setup),      FIELD(TEXT, shell_option),
    FIELD(NUMBER, line),    FIELD(NUMBER, stage),    FIELD(FLAG, file_replaced),
    FIELD(TEXT, sent_to),   FIELD(TEXT, company),
};

static const char *const kinds[] = {"job", "batch", "line"};
static const char *const states[] = {"unfinished", "passed", "failed",
                                     "cancelled",  "lost",   "ended"};

/* A path or a command that is not UTF-8 must come back as it was, so it is a list of its bytes. */
static json_t *pack_text(const char *text)
{
    json_t *packed = json_string(text);
    if (packed)
        return packed;
    for (packed = json_array(); *text; text++)
        json_array_append_new(packed, json_integer((unsigned char)*text));
    return packed;
}

/* Takes over the reference. */
static const char *keep_string(Entry *entry, json_t *string)
{
    if (!entry->strings)
        entry->strings = json_array();
    return json_array_append_new(entry->strings, string) == 0 ? json_string_value(string) : NULL;
}

static const char *keep_text(Entry *entry, const char *text)
{
    return keep_string(entry, json_string_nocheck(text));
}

static const char *unpack_text(Entry *entry, json_t *packed)
{
    if (!json_is_array(packed))
        return keep_string(entry, json_incref(packed));
    char *bytes = calloc(json_array_size(packed) + 1, 1);
    for (size_t i = 0; bytes && i < json_array_size(packed); i++)
        bytes[i] = (char)json_integer_value(json_array_get(packed, i));
    const char *text = keep_text(entry, bytes);
    free(bytes);
    return text;
}

static json_t *pack_field(const Entry *entry, const EntryField *field)
{
    const void *at = (const char *)entry + field->offset;
    if (field->type == TYPE_TEXT)
        return *(const char *const *)at ? pack_text(*(const char *const *)at) : NULL;
    if (field->type == TYPE_NUMBER)
        return *(const int64_t *)at > 0 ? json_integer(*(const int64_t *)at) : NULL;
    return *(const bool *)at ? json_true() : NULL;
}

static json_t *pack(const Entry *entry)
{
    json_t *object =
        json_pack("{si,ss*,ss*}", "schema", SCHEMA, "kind", entry->kind ? kinds[entry->kind] : NULL,
                  "state", entry->state ? states[entry->state] : NULL);
    json_object_set_new(object, "move", json_string(entry->move));
    if (entry->state && entry->status != UNKNOWN)
        json_object_set_new(object, "status", json_integer(entry->status));
    for (const EntryField *field = fields; field < fields + LENGTH(fields); field++)
        json_object_set_new_nocheck(object, field->key, pack_field(entry, field));
    return object;
}

int64_t entry_append(int fd, const Entry *entry)
{
    if (fd < 0)
        return -1;
    json_t *object = pack(entry);
    char *line = json_dumps(object, JSON_COMPACT);
    json_decref(object);
    int64_t offset = line ? append_line(fd, line, strlen(line)) : -1;
    free(line);
    return offset;
}

static int find_name(const json_t *name, const char *const *names, size_t count)
{
    for (size_t i = 0; json_is_string(name) && i < count; i++)
        if (same(json_string_value(name), names[i]))
            return (int)i;
    return 0;
}

/* Only the latest are kept, so that an entry stays small. */
static void add_move(Entry *entry, const char *move)
{
    char buffer[MOVES_SIZE];
    const char *earlier = entry->moves ? entry->moves : "";
    if (!move)
        return;
    while (*earlier && strlen(earlier) + strlen(move) + 2 > sizeof buffer)
        earlier += strcspn(earlier, "\n") + (strchr(earlier, '\n') != NULL);
    Text moves = TEXT(buffer);
    text_add(&moves, "%s%s\n", earlier, move);
    entry->moves = keep_text(entry, buffer);
}

/* By which a change takes the note away. */
static bool is_empty_note(const EntryField *field, const json_t *value)
{
    return field->offset == offsetof(Entry, note) && json_is_string(value) &&
           !json_string_length(value);
}

/* The first end that was recorded stands. */
static void unpack(Entry *entry, const json_t *object)
{
    const json_t *status = json_object_get(object, "status");
    if (!entry->kind)
        entry->kind = (EntryKind)find_name(json_object_get(object, "kind"), kinds, LENGTH(kinds));
    if (!entry->state) {
        entry->state = (Outcome)find_name(json_object_get(object, "state"), states, LENGTH(states));
        entry->status = json_is_integer(status) ? json_integer_value(status) & 255 : UNKNOWN;
    }
    for (const EntryField *field = fields; field < fields + LENGTH(fields); field++) {
        json_t *value = json_object_get(object, field->key);
        void *at = (char *)entry + field->offset;
        if (value && field->type == TYPE_TEXT)
            *(const char **)at = is_empty_note(field, value) ? NULL : unpack_text(entry, value);
        else if (value && field->type == TYPE_NUMBER)
            *(int64_t *)at = larger(json_integer_value(value), 0);
        else if (value)
            *(bool *)at = json_is_true(value);
    }
    add_move(entry, json_string_value(json_object_get(object, "move")));
}

bool entry_parse(Entry *entry, const char *line, size_t length)
{
    json_t *object = json_loadb(line, length, 0, NULL);
    bool known = json_integer_value(json_object_get(object, "schema")) == SCHEMA;
    if (known)
        unpack(entry, object);
    json_decref(object);
    return known;
}

bool entry_read(int fd, Entry *entry)
{
    *entry = (Entry){0};
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_size > LARGEST_FILE)
        return false;
    char *text = calloc((size_t)status.st_size + 1, 1);
    if (text && pread(fd, text, (size_t)status.st_size, 0) > 0)
        for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1)
            entry_parse(entry, line, (size_t)(end - line));
    free(text);
    return entry->id && lease_id_is_valid(entry->id);
}

void entry_set_process(Entry *entry, const Identity *identity, pid_t pid)
{
    Process process;
    process_read(pid, &process);
    entry->boot = identity->boot;
    entry->pid_namespace = identity->pid_namespace;
    entry->pid = pid;
    entry->start = process.start;
}

void entry_update(Entry *entry, const Entry *changes)
{
    json_t *object = pack(changes);
    unpack(entry, object);
    json_decref(object);
}

void entry_free(Entry *entry)
{
    json_decref(entry->strings);
    *entry = (Entry){0};
}

/* NULL for a field that is no text, or is not known. */
static const char *text_in(const Entry *entry, const EntryField *field)
{
    const void *at = (const char *)entry + field->offset;
    return field->type == TYPE_TEXT ? *(const char *const *)at : NULL;
}

size_t entry_put_aside(FILE *file, const Entry *entry)
{
    size_t size = fwrite(entry, 1, sizeof *entry, file);
    for (const EntryField *field = fields; field < fields + LENGTH(fields); field++)
        if (text_in(entry, field))
            size += fwrite(text_in(entry, field), 1, strlen(text_in(entry, field)) + 1, file);
    return fflush(file) == 0 && !ferror(file) ? size : 0;
}

bool entry_take_back(FILE *file, size_t offset, size_t size, Entry **taken)
{
    Entry *entry = realloc(*taken, size);
    if (!entry)
        return false;
    *taken = entry;
    /* The rows are read in any order, in which a stream's buffer would only be in the way. */
    if (pread(fileno(file), entry, size, (off_t)offset) != (ssize_t)size)
        return false;
    const char *text = (const char *)(entry + 1);
    entry->strings = NULL;
    entry->move = NULL;
    /* The old pointers only tell which texts there are. */
    for (const EntryField *field = fields; field < fields + LENGTH(fields); field++)
        if (text_in(entry, field)) {
            *(const char **)((char *)entry + field->offset) = text;
            text += strlen(text) + 1;
        }
    return true;
}

Outcome outcome_named(const char *name)
{
    for (size_t i = 0; name && i < LENGTH(states); i++)
        if (same(name, states[i]))
            return (Outcome)i;
    return OUTCOME_UNFINISHED;
}

const char *entry_state_name(const Entry *entry)
{
    if (entry->sent_to && entry->pid)
        return "elsewhere";
    if (entry->state)
        return states[entry->state];
    if (entry->is_parked || entry->paused > entry->resumed)
        return "parked";
    return entry->started && !entry->waits_again ? "running" : "waiting";
}

int entry_exit_status(const Entry *entry)
{
    return result_exit_status(entry->state, (int)entry->status);
}

Entry entry_of_result(const JobResult *result)
{
    return (Entry){.state = result->outcome,
                   .status = result->status,
                   .cause = result->outcome == OUTCOME_PASSED ? NULL : result->cause,
                   .note = result->is_by_gpuset ? result->cause : "",
                   .ended = clock_epoch_ms()};
}

void text_add_cause(Text *text, const Entry *entry)
{
    if (entry->cause || entry->note) {
        text_add(text, "%s", entry->cause ? entry->cause : entry->note);
        return;
    }
    JobFacts facts = facts_of_status((int)entry->status);
    facts.has_started = entry->started;
    if (entry->state == OUTCOME_CANCELLED)
        text_add(text, entry->cancelled ? "ended by gpuset kill" : "it was stopped");
    else if (entry->state == OUTCOME_LOST)
        text_add(text, "cut off by a reboot or a crash");
    else
        text_add(text, "%s", job_result(&facts).cause);
}

int64_t entry_sequence(const Entry *entry)
{
    return entry->sequence ? entry->sequence : entry->submitted;
}

Entry entry_of_lease(const Lease *lease)
{
    bool waits = lease->state == LEASE_WAITING;
    return (Entry){
        .id = lease->id,
        .status = UNKNOWN,
        .name = lease->name[0] ? lease->name : NULL,
        .command = lease->command,
        .gpus = waits ? NULL : lease->labels,
        .submitted = clock_to_epoch_ms(lease->began ? lease->began : lease->since - lease->waited),
        .started = waits ? 0 : clock_to_epoch_ms(lease_began(lease))};
}

void text_add_result(Text *text, const Entry *entry)
{
    if (entry->sent_to && entry->pid) {
        text_add(text, "was sent to a server, as %s", entry->sent_to);
        return;
    }
    text_add(text, "%s%s",
             entry->state == OUTCOME_CANCELLED || entry->state == OUTCOME_LOST ? "was " : "",
             entry_state_name(entry));
    if (entry->state == OUTCOME_FAILED)
        text_add(text, " with status %d", (int)entry->status);
    if (entry->started && entry->ended) {
        text_add(text, " after ");
        text_add_time(text, smaller(entry->ended - entry->started, INT64_C(1) << 40) * MILLISECOND);
    }
    if (entry->state == OUTCOME_PASSED && entry->note)
        text_add(text, ": %s", entry->note);
    if (entry->state <= OUTCOME_PASSED)
        return;
    char buffer[CAUSE_SIZE];
    Text cause = TEXT(buffer);
    text_add_cause(&cause, entry);
    if (!starts_with(buffer, "exited with status")) /* which has just been said */
        text_add(text, ": %s", buffer);
}

void text_add_entry_name(Text *text, const Entry *entry)
{
    if (entry->kind == ENTRY_LINE && entry->file && !entry->is_gone)
        text_add(text, "%s:%d", basename(entry->file), (int)entry->line);
    else if (entry->kind == ENTRY_BATCH && entry->file && !entry->name)
        text_add(text, "batch %s", basename(entry->file));
    else
        text_add(text, "%s %s", kinds[entry->kind], entry->name ? entry->name : entry->id);
}

bool entries_add(Entries *entries, Entry *entry)
{
    if (!ARRAY_APPEND(entries->at, entries->count, entry)) {
        entry_free(entry);
        return false;
    }
    *entry = (Entry){0};
    return true;
}

bool entries_add_copy(Entries *entries, const Entry *entry)
{
    Entry copy = {0};
    entry_update(&copy, entry);
    return entries_add(entries, &copy);
}

void entries_free(Entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        entry_free(&entries->at[i]);
    free(entries->at);
    *entries = (Entries){0};
}
