#include "cli/see/hosts.h"
#include "base/units.h"
#include "cli/see/host_columns.h"
#include "host/remote.h"
#include "model/snapshot.h"

#include <ctype.h>
#include <stdlib.h>

#define USUAL_TIMEOUT (20 * SECOND)
#define GATHERING (2 * SECOND) /* hosts that answer within it share one aligned table */

typedef struct {
    json_t *document; /* NULL if it failed */
    char failure[512];
    bool shown;
} Reply;

/* Through sh, because the login shell may be csh or fish; and ssh's PATH lacks the user's own. */
static bool write_command(Text *command, const Arguments *arguments, const Table *table,
                          Error *error)
{
    text_add(command, "sh -c 'PATH=$PATH:$HOME/.local/bin:$HOME/bin; exec gpuset ls --json");
    for (size_t i = 0; (table->chosen || !argument(arguments, "json")) && i < table->shown_count;
         i++)
        text_add(command, "%s%s", i ? "," : table->adds ? " -o +" : " -o ", table->shown[i]->key);
    const char *devices = argument(arguments, "devices");
    text_add(command, "%s", devices ? " -g " : "");
    for (; devices && *devices; devices++)
        if (isalnum((unsigned char)*devices) || strchr(",:.-/", *devices))
            text_add(command, "%c", *devices);
        else if (*devices != ' ')
            return fail(error, ERROR_USAGE,
                        "-g: with --hosts, write only numbers, UUIDs or addresses");
    text_add(command, "'");
    return !command->overflowed ||
           fail(error, ERROR_USAGE, "-g: the list is too long for --hosts; shorten it");
}

/* Start-up files may print before and after it. */
static json_t *find_document(const char *output)
{
    const char *start = !output || *output == '{' ? output : strstr(output, "\n{");
    json_t *document = start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    const json_t *gpus = json_object_get(document, "gpus");
    if (json_is_array(gpus) && json_array_size(gpus) <= MAX_GPUS)
        return document;
    json_decref(document);
    return NULL;
}

static void add_last_line(Text *text, const char *lines)
{
    const char *end = lines + strlen(lines);
    while (end > lines && isspace((unsigned char)end[-1]))
        end--;
    const char *start = end;
    while (start > lines && start[-1] != '\n')
        start--;
    start += starts_with(start, "gpuset: ") && end - start > 8 ? strlen("gpuset: ") : 0;
    text_add(text, "%.*s", (int)(end - start), start);
}

static void read_reply(const Remote *remote, Reply *reply)
{
    Text failure = TEXT(reply->failure);
    reply->document = remote->failure[0] ? NULL : find_document(remote->output.data);
    if (reply->document)
        return;
    if (remote->failure[0])
        text_add(&failure, "%s", remote->failure);
    else if (remote->status == EXIT_NOT_FOUND)
        text_add(&failure, "gpuset was not found there; install it on its PATH or in ~/.local/bin");
    else if (remote->status != 0 && remote->errors.data)
        add_last_line(&failure, remote->errors.data);
    if (!failure.length)
        text_add(&failure, "its reply is not that of 'gpuset ls --json'; try that over ssh");
}

/* Prints the hosts that are over and were not shown yet. */
static void print_news(Table *table, const Remotes *remotes, Reply *replies)
{
    HostRow *rows = allocate(remotes->count * MAX_GPUS, sizeof *rows);
    size_t count = 0;
    for (size_t i = 0; i < remotes->count; i++) {
        if (remotes->at[i].pid || replies[i].shown)
            continue;
        read_reply(&remotes->at[i], &replies[i]);
        const json_t *gpus = json_object_get(replies[i].document, "gpus");
        for (size_t gpu = 0; gpu == 0 || gpu < json_array_size(gpus); gpu++)
            rows[count++] = (HostRow){remotes->at[i].host, json_array_get(gpus, gpu),
                                      gpus ? "no GPU" : "unknown"};
    }
    if (count)
        table_print(table, rows, sizeof *rows, count);
    table->no_header |= count > 0;
    fflush(stdout);
    free(rows);
    for (size_t i = 0; i < remotes->count; i++) {
        if (!replies[i].shown && replies[i].failure[0])
            print_message("%s: %s", remotes->at[i].host, replies[i].failure);
        replies[i].shown = !remotes->at[i].pid;
    }
}

static void print_document(const Remotes *remotes, Reply *replies)
{
    json_t *hosts = json_array();
    for (size_t i = 0; i < remotes->count; i++) {
        read_reply(&remotes->at[i], &replies[i]);
        json_t *document = replies[i].document;
        const char *driver = json_string_value(json_object_get(document, "driver_version"));
        json_array_append_new(
            hosts, json_pack("{ss,so,so,sO}", "host", remotes->at[i].host, "error",
                             json_text(document ? NULL : replies[i].failure), "driver_version",
                             json_text(driver), "gpus",
                             document ? json_object_get(document, "gpus") : json_null()));
    }
    print_json(json_pack("{si,so}", "schema", 1, "hosts", hosts));
}

static void gather(Remotes *remotes, Reply *replies, Table *table, int64_t timeout)
{
    int64_t began = clock_now(), deadline = began + timeout, print_at = began + GATHERING;
    while (clock_now() < deadline) {
        bool gathering = clock_now() < print_at;
        if (!remotes_wait(remotes, gathering ? smaller(print_at, deadline) : deadline))
            break;
        if (table && clock_now() >= print_at)
            print_news(table, remotes, replies);
    }
    char buffer[96];
    Text late = TEXT(buffer);
    text_add(&late, "no answer within ");
    text_add_time(&late, timeout);
    text_add(&late, "; try ssh by hand, or raise --timeout");
    for (size_t i = 0; i < remotes->count; i++)
        remote_abandon(&remotes->at[i], buffer);
}

int list_hosts(const Arguments *arguments, const Table *table)
{
    const char *limit = argument(arguments, "timeout");
    int64_t timeout = USUAL_TIMEOUT;
    char buffer[8192];
    Text command = TEXT(buffer);
    Remotes remotes;
    Error error;
    if (!remotes_parse(argument(arguments, "hosts"), &remotes, &error) ||
        (limit && !parse_time("--timeout", limit, &timeout, &error)) ||
        !write_command(&command, arguments, table, &error)) {
        remotes_close(&remotes);
        return command_fail(arguments, &error);
    }
    bool json = argument(arguments, "json");
    Column columns[MOST_COLUMNS];
    Table wide = host_table(table, columns);
    Reply *replies = allocate(remotes.count, sizeof *replies);
    remotes_start(&remotes, buffer);
    gather(&remotes, replies, json ? NULL : &wide, timeout);
    if (json)
        print_document(&remotes, replies);
    else
        print_news(&wide, &remotes, replies);
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < remotes.count; i++) {
        status = replies[i].document ? status : EXIT_FAILURE;
        json_decref(replies[i].document);
    }
    free(replies);
    remotes_close(&remotes);
    return status;
}
