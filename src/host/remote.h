/* Running one command on several hosts at once, through the user's own ssh. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

enum { MOST_HOSTS = 256, HOST_SIZE = 256 };

typedef struct {
    int fd;
    char *data; /* untrusted, and ends in NUL; NULL while nothing has come */
    size_t length;
} Stream;

typedef struct {
    char host[HOST_SIZE];
    pid_t pid; /* 0 once it is over */
    Stream output, errors;
    int status;        /* ssh's, or UNKNOWN */
    char failure[128]; /* why we gave up on it, or empty */
} Remote;

typedef struct {
    Remote *at;
    size_t count;
} Remotes;

/* From "a,b,c". Refuses a name that ssh could take for anything else. Close them either way. */
bool remotes_parse(const char *list, Remotes *remotes, Error *error);

/* `command` is read by each host's login shell. */
void remotes_start(Remotes *remotes, const char *command);

/* Until one more is over, or the time is `until`. Returns how many still run. */
size_t remotes_wait(Remotes *remotes, int64_t until);

void remote_abandon(Remote *remote, const char *why);
void remotes_close(Remotes *remotes);
