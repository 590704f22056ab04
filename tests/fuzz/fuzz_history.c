/* A day of a history: its entries, then its index. */
#include "job/history_search.h"
#include "scratch.h"

static void check_entry(const char *line)
{
    Entry entry = {0}, again = {0};
    char buffer[MESSAGE_SIZE], *formatted = NULL;
    Text said = TEXT(buffer);
    if (entry_parse(&entry, line, strcspn(line, "\n")) && entry.id) {
        text_add_entry_name(&said, &entry);
        text_add_result(&said, &entry);
        REQUIRE(!entry.state || (entry_exit_status(&entry) == 0) == (entry.state == STATE_PASSED));
        formatted = entry_format(&entry);
        REQUIRE(formatted && entry_parse(&again, formatted, strlen(formatted)));
        REQUIRE(again.state == entry.state && same(again.id, entry.id));
    }
    free(formatted);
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
    COPY(history.path, scratch);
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
