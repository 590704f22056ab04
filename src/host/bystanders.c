#include "host/bystanders.h"

bool process_is_watcher(const Process *process)
{
    if (same(process->name, WATCHER_NAME) || same(process->name, HELPER_NAME) ||
        same(process->name, TRACER_NAME))
        return true;
    /* Just after its exec, it still has its file's name. */
    char buffer[32];
    Text command = TEXT(buffer);
    if (text_has_word("exe gpuset", process->name))
        process_add_command(&command, process);
    return starts_with(buffer, WATCHER_NAME " ");
}

/* As in "ssh -MNf host". */
static bool is_master(const char *command)
{
    for (const char *at = command; (at = strstr(at, " -")); at += 2)
        if (memchr(at, 'M', 2 + strspn(at + 2, "MNfnqTAX")))
            return true;
    return false;
}

bool process_is_agent(const Process *process)
{
    char buffer[1024];
    Text command = TEXT(buffer);
    if (same(process->name, "ssh"))
        process_add_command(&command, process);
    return ends_with(buffer, "[mux]") || is_master(buffer) ||
           text_has_word("ssh-agent gpg-agent dirmngr scdaemon keyboxd dbus-daemon dbus-launch "
                         "dbus-broker gnome-keyring-d git-credential-",
                         process->name);
}
