/* What a running batch is told by signals: Ctrl-C and its like, and wishes for one line. */
#pragma once

#include "host/process.h"

/* Before anybody can know of the batch, or a wish would end it. */
void line_wishes_hold(void);
/* To cancel the line with this number, or for its negative to run it again. False with errno. */
bool line_wish_send(const Process *batch, int wish);

/* Blocks INT, TERM and HUP, but for any that the caller ignores, as under nohup. */
int stop_signals_open(void);
/* A signal that has come, or 0. `sender` may be NULL. */
int stop_signals_take(int fd, pid_t *sender);

int line_wishes_open(void);
/* One that has come, or 0. */
int line_wishes_take(int fd);

/* These two are for the whole batch. */
enum { WISH_TO_PAUSE = INT32_MAX, WISH_TO_GO_ON = -INT32_MAX };
