/* Kernel events for waiters. All are hints: a waiter that misses one has a timer too.
 * Not inotify, whose instances are few, and take several milliseconds to close. */
#pragma once

#include <stdbool.h>

/* A descriptor that polls POLLHUP at the next ring, or -1. Take it before reading the folder. */
int bell_listen(const char *folder);

/* Wakes everybody who listens. Costs one failed open if nobody does. */
void bell_ring(const char *folder);

/* A waiter holds this descriptor while it waits. */
int waiter_socket_open(const char *id);

/* A descriptor that polls POLLHUP when that waiter starts, gives up or dies; or -1. */
int waiter_socket_watch(const char *id);

/* A descriptor that polls POLLIN when the waiter with this ID has been nudged; or -1. A nudge only
 * makes it look at the queue, so anybody may send one. */
int nudge_listen(const char *id);
/* Whether there was one. */
bool nudge_take(int fd);
void nudge_send(const char *id);

/* The same for a lease's watcher, which then reads its record again. */
int watcher_nudge_listen(const char *id);
void watcher_nudge(const char *id);
