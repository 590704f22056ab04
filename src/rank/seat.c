#include "rank/seat.h"

#include "base/files.h"
#include "base/hash.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { MOST_SEATS = 4096 };

/* A seat is an abstract socket's name, which only one can have, and which ends with its last
 * holder. */
int seat_take(const Launcher *launcher, const char *uuids)
{
    char buffer[512];
    Text job = TEXT(buffer);
    launcher_add_job(&job, launcher);
    uint64_t group = hash_text(hash_text(HASH_START, buffer), uuids);
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0); /* the job inherits it */
    for (int seat = 0; fd >= 0 && seat < MOST_SEATS; seat++) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "gpuset/seat/%" PRIx64 "/%d",
                 group, seat);
        if (bind(fd, (struct sockaddr *)&address, sizeof address) == 0)
            return seat;
        if (errno != EADDRINUSE)
            break;
    }
    close_fd(&fd);
    return launcher->rank;
}
