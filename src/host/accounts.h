/* Users and groups, as the system's name service has them. */
#pragma once

#include "base/text.h"

#include <sys/types.h>

/* By name, or else by number. */
bool user_find(const char *word, uid_t *uid);
bool group_find(const char *word, gid_t *gid);

/* Returns how many. The caller frees them. */
int user_groups(uid_t uid, gid_t **groups);

/* The name, or the number of a group that has none. */
void text_add_group(Text *text, gid_t gid);
