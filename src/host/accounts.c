#include "host/accounts.h"
#include "base/units.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>

/* A group's entry has all its members' names. */
enum { ENTRY_SIZE = 1 << 20, MOST_GROUPS = 65536 };

bool user_find(const char *word, uid_t *uid)
{
    char strings[4096];
    struct passwd entry, *found = NULL;
    int64_t number = 0;
    getpwnam_r(word, &entry, strings, sizeof strings, &found);
    bool is_known = found || parse_number(word, 0, UINT32_MAX - 1, &number);
    *uid = found ? found->pw_uid : (uid_t)number;
    return is_known;
}

bool group_find(const char *word, gid_t *gid)
{
    char *strings = malloc(ENTRY_SIZE);
    struct group entry, *found = NULL;
    int64_t number = 0;
    if (strings)
        getgrnam_r(word, &entry, strings, ENTRY_SIZE, &found);
    bool is_known = found || parse_number(word, 0, UINT32_MAX - 1, &number);
    *gid = found ? found->gr_gid : (gid_t)number;
    free(strings);
    return is_known;
}

int user_groups(uid_t uid, gid_t **groups)
{
    char strings[4096];
    struct passwd entry, *found = NULL;
    getpwuid_r(uid, &entry, strings, sizeof strings, &found);
    int count = MOST_GROUPS;
    *groups = found ? malloc(MOST_GROUPS * sizeof(gid_t)) : NULL;
    if (!*groups || getgrouplist(found->pw_name, found->pw_gid, *groups, &count) < 0)
        return 0;
    gid_t *fitted = realloc(*groups, (size_t)count * sizeof(gid_t));
    *groups = fitted ? fitted : *groups;
    return count;
}

void text_add_group(Text *text, gid_t gid)
{
    char *strings = malloc(ENTRY_SIZE);
    struct group entry, *found = NULL;
    if (strings)
        getgrgid_r(gid, &entry, strings, ENTRY_SIZE, &found);
    if (found)
        text_add(text, "%s", found->gr_name);
    else
        text_add(text, "%u", (unsigned)gid);
    free(strings);
}
