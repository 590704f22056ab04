#include "base/child.h"

#include "base/files.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(MOST_PASSED_DESCRIPTORS * sizeof(int))];
} Enclosure;

Child child_fork(void)
{
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid != 0)
        close_fd(&ends[1]);
    if (pid <= 0)
        close_fd(&ends[0]);
    return (Child){pid, ends[pid == 0]};
}

void child_withdraw(const char *name, int input, int keep)
{
    setsid();
    prctl(PR_SET_NAME, name);
    dup2(input, STDIN_FILENO);
    int null = open("/dev/null", O_WRONLY);
    dup2(null, STDOUT_FILENO);
    dup2(null, STDERR_FILENO);
    close_others(keep);
}

bool message_send(int socket, const void *data, size_t size, const int *descriptors, size_t count)
{
    Enclosure enclosure = {.header = {.cmsg_len = CMSG_LEN(count * sizeof(int)),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&enclosure.header), descriptors, count * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = count ? &enclosure : NULL,
                             .msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0};
    return sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}

ssize_t message_receive(int socket, void *data, size_t size, int *descriptors, size_t count)
{
    Enclosure enclosure;
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &enclosure,
                             .msg_controllen = sizeof enclosure};
    ssize_t length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    size_t came = length > 0 && CMSG_FIRSTHDR(&message)
                      ? (enclosure.header.cmsg_len - CMSG_LEN(0)) / sizeof(int)
                      : 0;
    for (size_t i = 0; i < count; i++)
        descriptors[i] = -1;
    memcpy(descriptors, CMSG_DATA(&enclosure.header), (came < count ? came : count) * sizeof(int));
    return length;
}
