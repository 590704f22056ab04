#include "kernel.h"
#include "../machine.h"
#include "base/files.h"
#include "vendor/amd/kernel_files.h"
#include "vendor/amd/topology.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_JOBS = 512, BUSY_PERCENT = 90 };

typedef struct {
    pid_t pid;
    MemoryOrder order;
} Client;

static Topology topology;
static struct pollfd sockets[MOST_JOBS + 1]; /* the first takes new clients */
static Client clients[MOST_JOBS + 1];
static size_t count;

static struct sockaddr_un address(void)
{
    struct sockaddr_un own = {.sun_family = AF_UNIX};
    sim_path(own.sun_path, sizeof own.sun_path, "amdgpu");
    return own;
}

static void put_number(const char *folder, const char *name, int64_t number)
{
    char path[PATH_MAX], draft[PATH_MAX];
    sim_path(draft, sizeof draft, "draft");
    sim_path(path, sizeof path, "root%s", folder);
    make_folders(path, 0755);
    sim_path(path, sizeof path, "root%s/%s", folder, name);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (dprintf(fd, "%lld\n", (long long)number) > 0)
        rename(draft, path);
    close_fd(&fd);
}

/* Every GPU gets a file, as under the real driver. */
static void list_process(const Client *client, bool is_there)
{
    char folder[64], name[32], path[PATH_MAX];
    snprintf(folder, sizeof folder, KFD_PROCESSES "/%d", (int)client->pid);
    for (int gpu = 0; gpu < topology.count; gpu++) {
        snprintf(name, sizeof name, "vram_%lld", (long long)topology.nodes[gpu].gpu_id);
        sim_path(path, sizeof path, "root%s/%s", folder, name);
        if (is_there)
            put_number(folder, name, gpu == client->order.gpu ? client->order.bytes : 0);
        else
            unlink(path);
    }
    sim_path(path, sizeof path, "root%s", folder);
    if (!is_there)
        rmdir(path);
}

static void count_on_card(const Client *client, int sign)
{
    const Node *node = &topology.nodes[client->order.gpu];
    int64_t used = kernel_number("%s/mem_info_vram_used", node->card_folder);
    bool works = false;
    for (size_t i = 1; i < count; i++)
        works |=
            clients[i].order.bytes && nodes_share_card(node, &topology.nodes[clients[i].order.gpu]);
    if (used != UNKNOWN)
        put_number(node->card_folder, "mem_info_vram_used", used + sign * client->order.bytes);
    put_number(node->card_folder, "gpu_busy_percent", works ? BUSY_PERCENT : 0);
}

static bool has_room(MemoryOrder order)
{
    if (order.gpu < 0 || order.gpu >= topology.count || order.bytes <= 0)
        return false;
    int64_t room = node_memory(&topology.nodes[order.gpu]);
    for (size_t i = 1; i < count; i++)
        room -= clients[i].order.gpu == order.gpu ? clients[i].order.bytes : 0;
    return order.bytes <= room;
}

static void serve(size_t at)
{
    MemoryOrder order;
    if (!clients[at].order.bytes && read(sockets[at].fd, &order, sizeof order) == sizeof order &&
        has_room(order)) {
        clients[at].order = order;
        list_process(&clients[at], true);
        count_on_card(&clients[at], 1);
        send(sockets[at].fd, "", 1, MSG_NOSIGNAL);
        return;
    }
    Client gone = clients[at];
    close(sockets[at].fd);
    sockets[at] = sockets[--count];
    clients[at] = clients[count];
    if (gone.order.bytes) {
        list_process(&gone, false);
        count_on_card(&gone, -1);
    }
}

static void admit(void)
{
    struct ucred peer;
    int fd = accept(sockets[0].fd, NULL, NULL);
    if (count > MOST_JOBS ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0) {
        close_fd(&fd);
        return;
    }
    sockets[count] = (struct pollfd){.fd = fd, .events = POLLIN};
    clients[count++] = (Client){.pid = peer.pid};
}

pid_t sim_kernel_start(void)
{
    struct sockaddr_un own = address();
    char path[PATH_MAX];
    Error ignored; /* gpuset will say the same */
    mode_t before = umask(022);
    system_path(path, sizeof path, KFD_PROCESSES);
    make_folders(path, 0755);
    int door = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    bool listens = topology_read(&topology, &ignored) &&
                   bind(door, (struct sockaddr *)&own, sizeof own) == 0 &&
                   chmod(own.sun_path, 0777) == 0 && listen(door, MOST_JOBS) == 0;
    pid_t pid = listens ? fork() : -1;
    if (pid != 0) {
        umask(before);
        close_fd(&door);
        return pid;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "amdgpu");
    setsid();
    sockets[count++] = (struct pollfd){.fd = door, .events = POLLIN};
    while (poll(sockets, count, -1) >= 0) {
        for (size_t at = count; --at > 0;)
            if (sockets[at].revents)
                serve(at);
        if (sockets[0].revents)
            admit();
    }
    _exit(1);
}

bool sim_kernel_is_there(void)
{
    struct sockaddr_un own = address();
    return access(own.sun_path, F_OK) == 0;
}

int sim_kernel_take(MemoryOrder order)
{
    struct sockaddr_un own = address();
    char answer;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&own, sizeof own) < 0 ||
        !write_all(fd, &order, sizeof order) || read(fd, &answer, 1) != 1)
        close_fd(&fd);
    return fd;
}
