#include "base/units.h"
#include "cli/command.h"
#include "cli/shell.h"
#include "vendor/nvidia/toolkits.h"

#include <stdlib.h>

typedef struct {
    const Toolkit *toolkit;
    Fit fit;
    char reason[512];
} ToolkitRow;

static const Toolkit *toolkit_of(const void *row)
{
    return ((const ToolkitRow *)row)->toolkit;
}

static void fill_version(const void *row, Cell *cell)
{
    text_add_runtime_version(&cell->text, toolkit_of(row)->version);
}

static void fill_suits(const void *row, Cell *cell)
{
    static const char *const words[] = {
        [FIT_NONE] = "no", [FIT_UNKNOWN] = "", [FIT_PARTLY] = "partly", [FIT_WHOLLY] = "yes"};
    Fit fit = ((const ToolkitRow *)row)->fit;
    text_add(&cell->text, "%s", words[fit]);
    cell->colour = fit == FIT_WHOLLY ? COLOUR_GREEN : fit == FIT_NONE ? COLOUR_RED : COLOUR_YELLOW;
}

static void fill_on_path(const void *row, Cell *cell)
{
    cell_flag(cell, toolkit_of(row)->on_path);
}

static void fill_source(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", toolkit_of(row)->source);
}

static void fill_path(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", toolkit_of(row)->home);
}

static void fill_reason(const void *row, Cell *cell)
{
    text_add(&cell->text, "%s", ((const ToolkitRow *)row)->reason);
}

static const Column columns[] = {
    {"version", "VERSION", 0, fill_version, "such as 12.4"},
    {"suits", "SUITS", 0, fill_suits, "yes, partly or no: for this driver and these cards"},
    {"on_path", "ON_PATH", 0, fill_on_path, "whether its nvcc is the one that your shell runs"},
    {"source", "SOURCE", 0, fill_source, "how it was found"},
    {"path", "FOLDER", 0, fill_path, "its CUDA_HOME"},
    {"reason", "WHY", COLUMN_MAY_BE_BLANK, fill_reason, "why it does not suit wholly"},
    {0},
};

static int list(const Arguments *arguments, const Toolkits *toolkits, const Snapshot *snapshot)
{
    ToolkitRow rows[MOST_TOOLKITS];
    for (size_t i = 0; i < toolkits->count; i++) {
        Text reason = TEXT(rows[i].reason);
        rows[i].toolkit = &toolkits->at[i];
        rows[i].fit = toolkit_fit(rows[i].toolkit, snapshot, &reason);
    }
    Table table;
    Error unused;
    table_choose(&table, columns, "version,suits,on_path,path,reason", NULL, &unused);
    char buffer[32];
    Text ceiling = TEXT(buffer);
    text_add_runtime_version(&ceiling, snapshot->gpu_count ? snapshot->runtime_version : UNKNOWN);
    if (argument(arguments, "json"))
        print_json(json_pack("{si,so,so}", "schema", 1, "driver_cuda_version",
                             json_text(ceiling.length ? buffer : NULL), "toolkits",
                             table_json(&table, rows, sizeof rows[0], toolkits->count)));
    else if (toolkits->count)
        table_print(&table, rows, sizeof rows[0], toolkits->count);
    if (!toolkits->count)
        print_message("no CUDA toolkit was found; install one%s%s, or point CUDA_HOME at it",
                      ceiling.length ? " up to " : "", buffer);
    return EXIT_SUCCESS;
}

/* Code that puts `folder` first unless it is there already, and never leaves an empty entry, which
 * would mean the current folder. It holds no old value, so that it can be pasted into a file. */
static void print_prepend(Shell shell, const char *name, const char *folder)
{
    char word[5 * FOLDER_SIZE];
    Text quoted = TEXT(word);
    shell_add_quoted(&quoted, shell, folder);
    if (shell == SHELL_FISH) {
        printf("test \"$%s[1]\" = %s; or set -gx %s %s (string match -v '' -- $%s);\n", name, word,
               name, word, name);
    } else if (shell == SHELL_CSH) {
        printf("if (! $?%s) setenv %s;\n", name, name);
        printf("if (\"$%s\" == '') setenv %s %s;\n", name, name, word);
        /* Quotes do not keep csh from reading a pattern's special characters. */
        char pattern[sizeof word];
        COPY(pattern, word);
        for (char *special = pattern; (special = strpbrk(special, "*[]{}"));)
            *special = '?';
        printf("if (\"${%s}\": !~ %s:*) setenv %s %s:\"$%s\";\n", name, pattern, name, word, name);
    } else {
        printf("case \"${%s-}:\" in %s:*) ;; *) export %s=%s\"${%s:+:$%s}\" ;; esac;\n", name, word,
               name, word, name, name);
    }
}

static bool can_be_written(const char *folder)
{
    char buffer[4 * FOLDER_SIZE];
    Text printable = TEXT(buffer);
    text_add_printable(&printable, folder);
    return same(buffer, folder) && !strchr(folder, ':');
}

static bool print_variables(const Toolkit *toolkit, Shell shell, Error *error)
{
    if (!can_be_written(toolkit->home) || !can_be_written(toolkit->libraries))
        return fail(error, ERROR_IMPOSSIBLE,
                    "%s has a colon or a control character, which PATH cannot hold; rename it",
                    toolkit->home);
    char buffer[5 * FOLDER_SIZE];
    Text text = TEXT(buffer);
    shell_add_export(&text, shell, "CUDA_HOME", toolkit->home);
    printf("%s;\n", buffer);
    snprintf(buffer, sizeof buffer, "%s/bin", toolkit->home);
    /* /usr/bin in front would hide the user's own Python and compilers. */
    if (!toolkit->on_path || !same(toolkit->home, "/usr"))
        print_prepend(shell, "PATH", buffer);
    if (toolkit->libraries[0])
        print_prepend(shell, "LD_LIBRARY_PATH", toolkit->libraries);
    return true;
}

static const Toolkit *find_version(const Toolkits *toolkits, const char *wanted, Error *error)
{
    char buffer[512];
    Text installed = TEXT(buffer);
    for (size_t i = 0; i < toolkits->count; i++) {
        char number[16];
        Text version = TEXT(number);
        text_add_runtime_version(&version, toolkits->at[i].version);
        if (same(number, wanted) || (starts_with(number, wanted) && number[strlen(wanted)] == '.'))
            return &toolkits->at[i];
        if (version.length && !text_has_word(buffer, number))
            text_add(&installed, "%s%s", installed.length ? ", " : "", number);
    }
    error_set(error, ERROR_IMPOSSIBLE, "CUDA %s was not found; %s%s", wanted,
              installed.length ? "choose from " : "install it, or point CUDA_HOME at it", buffer);
    return NULL;
}

static bool check_usage(const Arguments *arguments, Error *error)
{
    bool env = argument(arguments, "env");
    const char *version = arguments->words[0];
    if (arguments->word_count > env || (!env && argument(arguments, "shell")))
        return fail(error, ERROR_USAGE, "write 'gpuset toolkit --env [VERSION] [--shell NAME]'");
    if (version && (!*version || strlen(version) > 8 || version[strspn(version, "0123456789.")]))
        return fail(error, ERROR_USAGE, "'%.80s' is not a version; write it like 12 or 12.4",
                    version);
    return arguments_exclude(arguments, "env", "json", error);
}

static bool print_environment(const Arguments *arguments, const Toolkits *toolkits,
                              const Snapshot *snapshot, Error *error)
{
    const char *version = arguments->words[0];
    Shell shell;
    if (!shell_choose(argument(arguments, "shell"), &shell, error))
        return false;
    const Toolkit *toolkit =
        version ? find_version(toolkits, version, error) : toolkits_best(toolkits, snapshot);
    if (!toolkit && !version)
        error_set(error, ERROR_IMPOSSIBLE, "%s",
                  toolkits->count
                      ? "no toolkit suits this machine; see 'gpuset toolkit', or name a version"
                      : "no CUDA toolkit was found; install one, or point CUDA_HOME at it");
    return toolkit && print_variables(toolkit, shell, error);
}

static int run(const Arguments *arguments, Session *session)
{
    Error error;
    if (!check_usage(arguments, &error))
        return command_fail(arguments, &error);
    bool env = argument(arguments, "env");
    /* A start-up file must be silent on a node with no driver, and not hang with a hung one. */
    if (env)
        session_set_timeout(session,
                            (Timeout){smaller(session->config.driver_timeout, 5 * SECOND), NULL});
    if (!arguments->word_count && !session_read_driver(session, 0, READ_SENSORS, &error) && !env)
        print_message("%s", error.message);
    Toolkits *toolkits = allocate(1, sizeof *toolkits);
    toolkits_find(toolkits);
    int status = EXIT_SUCCESS;
    if (!env)
        status = list(arguments, toolkits, session->snapshot);
    else if (!print_environment(arguments, toolkits, session->snapshot, &error))
        status = command_fail(arguments, &error);
    free(toolkits);
    return status;
}

static const Option options[] = {
    {"env", 0, NULL, "print code that sets PATH, LD_LIBRARY_PATH and CUDA_HOME"},
    {"shell", 0, "NAME", "write it for this shell, not the calling one"},
    OPTION_JSON,
    {0},
};

const Command command_toolkit = {
    .name = "toolkit",
    .needs_cuda = "hipconfig tells of ROCm",
    .summary = "find the CUDA toolkits, and set your shell up for one",
    .usage = "[--json] | --env [VERSION]",
    .description =
        "Lists the installed CUDA toolkits, and whether each suits this driver and these\n"
        "cards. --env prints the lines that choose VERSION, or else the newest that\n"
        "suits. They are safe in a start-up file, and safe to evaluate twice.",
    .examples = "gpuset toolkit\n"
                "eval \"$(gpuset toolkit --env)\"\n"
                "gpuset toolkit --env 12.4 >> ~/.bashrc",
    .options = options,
    .columns = columns,
    .words = WORDS_ANYWHERE,
    .run = run,
};
