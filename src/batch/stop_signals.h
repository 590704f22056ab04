/* Ctrl-C and its like, as a descriptor. */
#pragma once

/* Blocks INT, TERM and HUP, but for any that the caller ignores, as under nohup. */
int stop_signals_open(void);

/* A signal that has come, or 0. */
int stop_signals_take(int fd);
