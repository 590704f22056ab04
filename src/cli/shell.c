#include "cli/shell.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOST_WRAPPERS = 8 };

static bool find_shell(const char *path, Shell *shell)
{
    static const char *const names[] = {
        [SHELL_POSIX] = "sh bash zsh dash ksh mksh ash",
        [SHELL_FISH] = "fish",
        [SHELL_CSH] = "tcsh csh",
    };
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; i < LENGTH(names); i++)
        if (text_has_word(names[i], slash ? slash + 1 : path)) {
            *shell = (Shell)i;
            return true;
        }
    return false;
}

/* A script's process bears the script's name, so it is the program that tells. */
static bool shell_of(const Process *process, Shell *shell)
{
    char link[32], program[512] = "";
    Text path = TEXT(link);
    text_add(&path, "/proc/%d/exe", (int)process->pid);
    return find_shell(process->name, shell) ||
           (readlink(link, program, sizeof program - 1) > 0 && find_shell(program, shell));
}

bool process_is_shell(const Process *process)
{
    Shell shell;
    return shell_of(process, &shell);
}

bool shell_choose(const char *name, Shell *shell, Error *error)
{
    if (name)
        return find_shell(name, shell) ||
               fail(error, ERROR_USAGE,
                    "--shell: '%.80s' is not a shell that gpuset knows; write bash, zsh, dash, sh, "
                    "fish or tcsh",
                    name);
    Process process = {.parent = getppid()};
    for (int i = 0; i < MOST_WRAPPERS && process_read(process.parent, &process) == PROCESS_FOUND;
         i++)
        if (shell_of(&process, shell))
            return true;
    const char *login = getenv("SHELL");
    if (!login || !find_shell(login, shell))
        *shell = SHELL_POSIX;
    return true;
}

static void add_assignment(Text *code, Shell shell, const char *name)
{
    static const char *const forms[] = {"export %s=", "set -gx %s ", "setenv %s "};
    text_add(code, forms[shell], name);
}

void shell_add_export(Text *code, Shell shell, const char *name, const char *value)
{
    add_assignment(code, shell, name);
    shell_add_quoted(code, shell, value);
}

void shell_add_copy(Text *code, Shell shell, const char *name, const char *source)
{
    add_assignment(code, shell, name);
    text_add(code, shell == SHELL_CSH ? "${%s:q}" : "\"$%s\"", source);
}

void shell_add_unset(Text *code, Shell shell, const char *name)
{
    /* fish fails on erasing what is not set, and keeps the last status through a `set`. */
    static const char *const forms[] = {"unset %s", "begin; set -e %s; true; end", "unsetenv %s"};
    text_add(code, forms[shell], name);
}
