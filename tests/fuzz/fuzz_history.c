/* A day of a history: its entries, then its index. */
#include "history/search.h"
#include "scratch.h"

#include <sys/mman.h>
#include <unistd.h>

static void check_entry(const char *line)
{
    Entry entry = {0}, again = {0};
    char buffer[MESSAGE_SIZE];
    Text said = TEXT(buffer);
    if (entry_parse(&entry, line, strcspn(line, "\n")) && entry.id) {
        text_add_entry_name(&said, &entry);
        text_add_result(&said, &entry);
        REQUIRE(!entry.state ||
                (entry_exit_status(&entry) == 0) == (entry.state == OUTCOME_PASSED));
        int file = memfd_create("entry", 0);
        REQUIRE(entry_append(file, &entry) == 0);
        REQUIRE(entry_read(file, &again) == lease_id_is_valid(entry.id));
        close(file);
        REQUIRE(again.state == entry.state && same(again.id, entry.id));
    }
    entry_free(&entry);
    entry_free(&again);
}

static void check(char *text, size_t size)
{
    check_entry(text);
    put_parts(text, size, (const char *[]){"2027-01-15.jsonl", "2027-01-15.index", NULL});
    static Session session = {.store = {.path = scratch, .self = &session.identity}};
    static History history = {.session = &session};
    session.snapshot = sample_machine();
    COPY(history.root, scratch);
    COPY(history.machine, ".");
    Entries entries = {0};
    Entry found = {0};
    Error error;
    bool cut;
    REQUIRE(history_list(&history, &(HistoryFilter){0}, &entries, &cut, &error));
    for (size_t i = 0; i < entries.count; i++)
        REQUIRE(lease_id_is_valid(entries.at[i].id)); /* it names files */
    history_find(&history, "last", &found, &error);
    entry_free(&found);
    entries_free(&entries);
}
