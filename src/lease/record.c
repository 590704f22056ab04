#include "lease/record.h"
#include "base/hash.h"
#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define HEADING "gpuset-lease "

/* Far enough below INT64_MAX that sums of forged values cannot overflow. */
#define LARGEST (INT64_C(1) << 61)

typedef enum { TYPE_TEXT, TYPE_FLAG, TYPE_INT, TYPE_WIDE } Type;

typedef struct {
    const char *key;
    Type type;
    size_t offset;
} Field;

#define OF_LEASE(member) offsetof(Record, lease.member)

static const Field fields[] = {
    {"boot", TYPE_TEXT, offsetof(Record, boot)},
    {"pidns", TYPE_WIDE, offsetof(Record, pid_namespace)},
    {"pid", TYPE_INT, OF_LEASE(pid)},
    {"start", TYPE_WIDE, OF_LEASE(start)},
    {"since", TYPE_WIDE, OF_LEASE(since)},
    {"until", TYPE_WIDE, OF_LEASE(until)},
    {"waiting", TYPE_FLAG, OF_LEASE(waiting)},
    {"confirmed", TYPE_FLAG, OF_LEASE(confirmed)},
    {"gpus", TYPE_TEXT, OF_LEASE(uuids)},
    {"labels", TYPE_TEXT, OF_LEASE(labels)},
    {"mask", TYPE_TEXT, OF_LEASE(mask)},
    {"seats", TYPE_TEXT, OF_LEASE(pci_ids)},
    {"count", TYPE_INT, OF_LEASE(count)},
    {"share", TYPE_FLAG, OF_LEASE(share)},
    {"memory", TYPE_WIDE, OF_LEASE(memory)},
    {"per_gpu", TYPE_INT, OF_LEASE(per_gpu)},
    {"named", TYPE_FLAG, OF_LEASE(named)},
    {"parents", TYPE_TEXT, OF_LEASE(parents)},
    {"inside_shared", TYPE_FLAG, OF_LEASE(inside_shared)},
    {"idle_since", TYPE_WIDE, OF_LEASE(idle_since)},
    {"sharable_since", TYPE_WIDE, OF_LEASE(sharable_since)},
    {"note", TYPE_TEXT, OF_LEASE(note)},
    {"command", TYPE_TEXT, OF_LEASE(command)},
};

static void add_text_field(Text *text, const char *key, const char *value)
{
    text_add(text, "%s=", key);
    while (*value) {
        int plain = (int)strcspn(value, "\\\n");
        text_add(text, "%.*s", plain, value);
        value += plain;
        if (*value)
            text_add(text, "\\%c", *value++ == '\n' ? 'n' : '\\');
    }
    text_add(text, "\n");
}

void record_format(const Record *record, Text *text)
{
    text_add(text, HEADING "1\nid=%s\nkind=%s\n", record->lease.id,
             lease_kind_name(record->lease.kind));
    for (const Field *field = fields; field < fields + LENGTH(fields); field++) {
        const void *at = (const char *)record + field->offset;
        if (field->type == TYPE_TEXT) {
            const char *value = *(const char *const *)at;
            if (value && *value)
                add_text_field(text, field->key, value);
            continue;
        }
        int64_t number = field->type == TYPE_FLAG  ? *(const bool *)at
                         : field->type == TYPE_INT ? *(const int *)at
                                                   : *(const int64_t *)at;
        if (number)
            text_add(text, "%s=%" PRId64 "\n", field->key, number);
    }
}

static const char *unescape(char *value)
{
    char *to = strchr(value, '\\');
    for (const char *from = to; from && *from; from++) {
        bool escaped = *from == '\\' && from[1];
        from += escaped;
        *to++ = (char)(escaped && *from == 'n' ? '\n' : *from);
    }
    if (to)
        *to = '\0';
    return value;
}

static bool set_field(Record *record, const Field *field, char *value)
{
    void *at = (char *)record + field->offset;
    int64_t number;
    if (field->type == TYPE_TEXT)
        *(const char **)at = unescape(value);
    else if (!parse_number(value, 0, field->type == TYPE_WIDE ? LARGEST : 1 << 30, &number))
        return false;
    else if (field->type == TYPE_FLAG)
        *(bool *)at = number != 0;
    else if (field->type == TYPE_INT)
        *(int *)at = (int)number;
    else
        *(int64_t *)at = number;
    return true;
}

/* Keys and kinds of later releases are passed over. */
static bool set_key(Record *record, const char *key, char *value)
{
    for (const Field *field = fields; field < fields + LENGTH(fields); field++)
        if (key[0] == field->key[0] && same(key, field->key))
            return set_field(record, field, value);
    if (same(key, "id"))
        COPY(record->lease.id, value);
    for (LeaseKind kind = LEASE_JOB; kind <= LEASE_RESERVATION; kind++)
        if (same(key, "kind") && same(value, lease_kind_name(kind)))
            record->lease.kind = kind;
    return true;
}

bool record_parse(char *text, Record *record)
{
    *record = (Record){
        .boot = "", .lease = {.uuids = "", .labels = "", .parents = "", .command = "", .note = ""}};
    if (!starts_with(text, HEADING))
        return false;
    /* A last line without its end is an amendment that is still being written. */
    for (char *end; (end = strchr(text, '\n')); text = end + 1) {
        *end = '\0';
        char *equals = strchr(text, '=');
        if (!equals)
            continue;
        *equals = '\0';
        if (!set_key(record, text, equals + 1))
            return false;
    }
    return lease_id_is_valid(record->lease.id) && record->lease.uuids[0] && record->lease.count > 0;
}

bool lease_id_is_valid(const char *id)
{
    size_t length = strspn(id, "0123456789abcdefghijklmnopqrstuvwxyz-");
    return isdigit((unsigned char)id[0]) && !id[length] && length < LEASE_ID_SIZE &&
           strchr(id, '-');
}

void lease_id_make(char id[LEASE_ID_SIZE], pid_t pid)
{
    static const char letters[] = "abcdefghjkmnpqrstuvwxyz";
    uint64_t bits = random_bits();
    char tag[8] = "";
    for (size_t i = 0; i + 1 < sizeof tag; i++, bits /= sizeof letters - 1)
        tag[i] = letters[bits % (sizeof letters - 1)];
    snprintf(id, LEASE_ID_SIZE, "%d-%s", (int)pid, tag);
}
