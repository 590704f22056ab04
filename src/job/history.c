#include "job/history.h"
#include "base/dates.h"
#include "base/files.h"
#include "base/flat_folder.h"
#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILING_ALLOWANCE (3 * SECOND)

enum { LARGEST_UNFINISHED = 4 << 20 };

/* Under sudo, HOME may be somebody else's, who could not use a folder of root's there. */
static void add_home(Text *path, uid_t uid)
{
    const char *home = getenv("HOME");
    char strings[4096];
    struct passwd user, *found = NULL;
    struct stat status;
    if (!home || *home != '/' || (uid == 0 && stat(home, &status) == 0 && status.st_uid != 0)) {
        getpwuid_r(uid, &user, strings, sizeof strings, &found);
        home = found ? found->pw_dir : NULL;
    }
    if (home && *home == '/')
        text_add(path, "%s/.local/state", home);
}

History history_of(Session *session)
{
    History history = {.session = session};
    Text path = TEXT(history.path);
    const char *state = getenv("XDG_STATE_HOME");
    if (state && *state == '/')
        text_add(&path, "%s", state);
    else
        add_home(&path, session->identity.uid);
    if (path.length) {
        text_add(&path, "/gpuset/");
        text_add_host(&path);
    }
    history.path[0] = (char)(path.overflowed ? '\0' : history.path[0]);
    return history;
}

int history_open_file(const History *history, const char *folder, const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/%s", history->path, folder ? folder : ".", name);
    errno = ENOENT;
    if (!history->path[0])
        return -1;
    int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != ENOENT || !(flags & O_CREAT))
        return fd;
    char *slash = strrchr(path, '/');
    *slash = '\0';
    make_folders(path, 0700);
    *slash = '/';
    return open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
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

static int64_t append_entry(int fd, const Entry *entry)
{
    char *line = fd < 0 ? NULL : entry_format(entry);
    int64_t offset = line ? append_line(fd, line, strlen(line)) : -1;
    free(line);
    return offset;
}

static void remove_unfinished(const History *history, const char *id)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" UNFINISHED_FOLDER "/%.30s", history->path, id);
    unlink(path);
}

int history_begin(const History *history, const Entry *entry)
{
    int fd = history_open_file(history, UNFINISHED_FOLDER, entry->id,
                               O_RDWR | O_APPEND | O_CREAT | O_EXCL);
    flock(fd, LOCK_EX | LOCK_NB);
    if (fd >= 0 && append_entry(fd, entry) < 0) {
        remove_unfinished(history, entry->id);
        close_fd(&fd);
    }
    return fd;
}

int history_reopen(const History *history, const char *id)
{
    int fd = id && lease_id_is_valid(id)
                 ? history_open_file(history, UNFINISHED_FOLDER, id, O_RDWR | O_APPEND)
                 : -1;
    return fd < 0 && errno == EROFS ? history_open_file(history, UNFINISHED_FOLDER, id, O_RDONLY)
                                    : fd;
}

void history_amend(int fd, const Entry *changes)
{
    append_entry(fd, changes);
}

bool history_read(int fd, Entry *entry)
{
    *entry = (Entry){0};
    struct stat status;
    char *text = fstat(fd, &status) == 0 && status.st_size <= LARGEST_UNFINISHED
                     ? calloc((size_t)status.st_size + 1, 1)
                     : NULL;
    if (text && pread(fd, text, (size_t)status.st_size, 0) > 0)
        for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1)
            entry_parse(entry, line, (size_t)(end - line));
    free(text);
    return entry->id && lease_id_is_valid(entry->id);
}

void history_finish(const History *history, int fd, const Entry *changes)
{
    Entry entry = {0};
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_nlink > 0 && history_read(fd, &entry)) {
        history_amend(fd, changes); /* for whoever has it open, and in case the rest fails */
        entry_update(&entry, changes);
        if (history_add(history, &entry))
            remove_unfinished(history, entry.id);
    }
    entry_free(&entry);
}

/* The last byte is a space. */
static void put_number(char *field, size_t size, uint64_t number)
{
    field[--size] = ' ';
    for (; size > 0; number >>= 4)
        field[--size] = "0123456789abcdef"[number & 15];
}

IndexLine index_line_of(const Entry *entry, int64_t added)
{
    IndexLine line;
    memset(&line, ' ', sizeof line);
    if (entry->id)
        memcpy(line.id, entry->id, strnlen(entry->id, sizeof line.id - 1));
    line.kind = (char)('0' + entry->kind);
    line.state = (char)('0' + entry->state);
    put_number(line.submitted, sizeof line.submitted, (uint64_t)entry->submitted);
    put_number(line.added, sizeof line.added, (uint64_t)added);
    put_number(line.offset, sizeof line.offset, 0);
    put_number(line.name, sizeof line.name, entry->name ? hash_text(HASH_START, entry->name) : 0);
    put_number(line.file, sizeof line.file,
               entry->file ? hash_text(HASH_START, basename(entry->file)) : 0);
    return line;
}

static void forget_old(const History *history)
{
    int64_t keep = history->session->config.keep_history;
    const struct {
        const char *folder;
        int64_t age;
    } parts[] = {
        {NULL, keep}, {RECIPES_FOLDER, keep}, {UNFINISHED_FOLDER, larger(keep, 365 * DAY)}};
    for (size_t i = 0; i < LENGTH(parts); i++) {
        int folder = history_open_file(history, parts[i].folder, ".", O_RDONLY | O_DIRECTORY);
        remove_old_files(folder, larger(parts[i].age, DAY));
        close_fd(&folder);
    }
}

static int open_day(const History *history, int64_t moment, const char *suffix)
{
    char buffer[32];
    Text name = TEXT(buffer);
    text_add_day_file(&name, moment, suffix);
    return history_open_file(history, NULL, buffer, O_RDWR | O_APPEND | O_CREAT);
}

bool history_add(const History *history, const Entry *entry)
{
    int64_t now = clock_epoch_ms();
    int entries = open_day(history, now, ENTRIES_SUFFIX),
        index = open_day(history, now, INDEX_SUFFIX);
    int64_t offset = append_entry(entries, entry);
    IndexLine line = index_line_of(entry, now);
    put_number(line.offset, sizeof line.offset, (uint64_t)offset);
    bool added = offset >= 0 && append_line(index, (const char *)&line, sizeof line - 1) >= 0;
    close_fd(&entries);
    close_fd(&index);
    /* A recipe's age counts from its job's end. */
    int recipe = entry->kind == ENTRY_BATCH || entry->detached
                     ? history_open_file(history, RECIPES_FOLDER, entry->id, O_WRONLY)
                     : -1;
    if (recipe >= 0)
        futimens(recipe, NULL);
    close_fd(&recipe);
    if (offset == 0)
        forget_old(history);
    return added;
}

/* A job shows as finished while it is still being filed, and the copy that is filed last counts. */
void history_revise(const History *history, Entry *entry, const Entry *changes)
{
    int fd = history_reopen(history, entry->id);
    lock_within(fd, FILING_ALLOWANCE);
    history_finish(history, fd, changes);
    close_fd(&fd);
    entry_update(entry, changes);
    history_add(history, entry);
}
