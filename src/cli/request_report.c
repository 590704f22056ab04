#include "cli/request_report.h"

#include <unistd.h>

static void show_wait(void *context, const char *reason)
{
    (void)context;
    char line[MESSAGE_SIZE + 16];
    snprintf(line, sizeof line, "gpuset: %s", reason);
    if (owns_terminal(STDERR_FILENO))
        live_line_show(line);
    else
        print_message("%s", reason);
}

Observer wait_observer(const Arguments *arguments)
{
    if (argument(arguments, "quiet"))
        return (Observer){0};
    int width = terminal_width(STDERR_FILENO) - (int)sizeof "gpuset: ";
    return (Observer){.on_wait = show_wait,
                      .watched = owns_terminal(STDERR_FILENO),
                      .width = is_terminal(STDERR_FILENO) ? width : 0};
}

void text_add_grant(Text *text, const Snapshot *snapshot, const Grant *grant)
{
    text_add(text, "GPU%s %s (", plural(grant->gpus.count), grant->labels);
    const char *previous = NULL;
    for (int i = 0; i < grant->gpus.count; i++) {
        const char *name = gpu_short_name(&snapshot->gpus[grant->gpus.at[i]]);
        if (!previous || !same(name, previous))
            text_add(text, "%s%s", previous ? ", " : "", *name ? name : "unnamed");
        previous = name;
    }
    text_add(text, ")");
}

static void add_devices(Text *text, const Grant *grant)
{
    if (grant->gpus.count == 1)
        text_add(text, "device 0");
    else
        text_add(text, "devices 0%s%d", grant->gpus.count == 2 ? "," : "-", grant->gpus.count - 1);
}

void announce_grant(const Arguments *arguments, const Snapshot *snapshot, const Grant *grant,
                    const char *where)
{
    char buffer[MESSAGE_SIZE];
    Text text = TEXT(buffer);
    text_add_grant(&text, snapshot, grant);
    text_add(&text, " %s ", !grant->id[0] ? "would be" : grant->gpus.count == 1 ? "is" : "are");
    add_devices(&text, grant);
    if (!argument(arguments, "quiet"))
        print_message("%s in %s%s", buffer, where,
                      grant->style == IDS_AUTO && snapshot->terms->bus_order &&
                              same(grant->mask, grant->uuids)
                          ? ", masked by UUID"
                          : "");
}

void print_variables(const Variables *variables)
{
    for (const Variable *at = variables->at; at < variables->at + variables->count; at++) {
        if (!at->value)
            continue;
        printf("%s=", at->name);
        print_text(at->value);
        putchar('\n');
    }
}

void print_dry_run(const Arguments *arguments, const Snapshot *snapshot, const Grant *grant)
{
    Variables variables = grant_variables(grant, snapshot->vendor);
    announce_grant(arguments, snapshot, grant, "the job");
    print_variables(&variables);
}
