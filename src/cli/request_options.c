#include "cli/request_options.h"
#include "model/gpu_name.h"

#include <unistd.h>

const Option request_options[] = {
    {"count", 'n', "N|all", "this many GPUs"},
    {"devices", 'g', "LIST", "these GPUs, by nvidia-smi's numbers; with -n, N of these"},
    {"exclude", 0, "LIST", "none of these"},
    {"model", 0, "TEXT", "only GPUs whose name contains TEXT"},
    {"min-cc", 0, "X.Y", "only GPUs of at least this compute capability"},
    {"mem", 0, "SIZE", "at least this much free memory on each, such as 20G"},
    {"share", 0, NULL, "allow others alongside; books --mem if given"},
    {"no-wait", 0, NULL, "exit 75 at once if the GPUs are taken"},
    {"wait", 0, "TIME", "exit 75 after waiting this long, such as 90s or 1h30m"},
    {"ids", 0, "STYLE", "write the mask by auto (the default), index or uuid"},
    {"ignore-mask", 0, NULL, "choose beyond an inherited CUDA_VISIBLE_DEVICES"},
    {"note", 0, "TEXT", "a label that others see"},
    {"quiet", 'q', NULL, "print only errors"},
    {"dry-run", 0, NULL, "print the choice and the variables, and take nothing"},
    {"gpus", 0, "N", NULL},
    {0},
};

static bool parse_capability(const char *text, int *capability, Error *error)
{
    char major[8];
    size_t length = strcspn(text, ".");
    int64_t whole, tenth = 0;
    text_copy(major, (size_t)smaller((int64_t)length + 1, sizeof major), text);
    if (!parse_number(major, 1, 29, &whole) ||
        (text[length] && !parse_number(text + length + 1, 0, 9, &tenth)))
        return fail(error, ERROR_USAGE,
                    "--min-cc: '%.80s' is not a compute capability; write it like 8.0 or 8.6",
                    text);
    *capability = (int)(whole * 10 + tenth);
    return true;
}

static bool parse_ids(const char *text, IdStyle *style, Error *error)
{
    static const char *const names[] = {"auto", "index", "uuid"};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (same(text, names[i])) {
            *style = (IdStyle)i;
            return true;
        }
    return fail(error, ERROR_USAGE, "--ids: '%.80s' is not a style; write auto, index or uuid",
                text);
}

static bool parse_gpu_count(const char *text, int *count, Error *error)
{
    int64_t number = COUNT_ALL;
    if (!same(text, "all") && !parse_number(text, 1, 1000000, &number))
        return fail(error, ERROR_USAGE,
                    "-n: '%.80s' is not a number of GPUs; write 1 or more, or all, or name GPUs "
                    "with -g",
                    text);
    *count = (int)number;
    return true;
}

bool request_from_arguments(const Arguments *arguments, Request *request, Error *error)
{
    const char *count = argument(arguments, "count"), *capability = argument(arguments, "min-cc"),
               *memory = argument(arguments, "mem"), *wait = argument(arguments, "wait"),
               *ids = argument(arguments, "ids"), *note = argument(arguments, "note");
    *request = request_default();
    request->devices = argument(arguments, "devices");
    request->exclude = argument(arguments, "exclude");
    request->model = argument(arguments, "model");
    request->share = argument(arguments, "share");
    request->ignore_mask = argument(arguments, "ignore-mask");
    request->dry_run = argument(arguments, "dry-run");
    request->note = note ? note : "";
    if (argument(arguments, "no-wait"))
        request->wait = 0;
    if (argument(arguments, "gpus"))
        return fail(error, ERROR_USAGE,
                    "--gpus is a count in some tools and a list in others; write -n 2 for two "
                    "GPUs, or -g 2 for GPU 2");
    if (strlen(request->note) > MAX_NOTE)
        return fail(error, ERROR_USAGE, "--note: the limit is %d bytes; shorten it", MAX_NOTE);
    return arguments_exclude(arguments, "wait", "no-wait", error) &&
           (!count || parse_gpu_count(count, &request->count, error)) &&
           gpu_names_check("-g", request->devices, error) &&
           gpu_names_check("--exclude", request->exclude, error) &&
           (!capability || parse_capability(capability, &request->min_capability, error)) &&
           (!memory || parse_size("--mem", memory, &request->memory, error)) &&
           (!wait || parse_time("--wait", wait, &request->wait, error)) &&
           (!ids || parse_ids(ids, &request->ids, error));
}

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
    return (Observer){.on_wait = show_wait, .watched = owns_terminal(STDERR_FILENO)};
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
        print_message("%s in %s", buffer, where);
}

void print_dry_run(const Arguments *arguments, const Snapshot *snapshot, const Grant *grant)
{
    Variables variables = grant_variables(grant, snapshot->vendor);
    announce_grant(arguments, snapshot, grant, "the job");
    for (size_t i = 0; i < variables.count; i++) {
        printf("%s=", variables.at[i].name);
        print_text(variables.at[i].value);
        putchar('\n');
    }
}
