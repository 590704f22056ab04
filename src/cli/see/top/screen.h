/* The terminal of `top`: taken over, written on, and given back however the program ends. */
#pragma once

#include "cli/table.h"

#define NCURSES_NOMACROS
#include <curses.h>

typedef struct {
    SCREEN *terminal;
    int signals; /* readable when the window was resized, or the program is told to end */
    bool unicode;
} Screen;

bool screen_open(Screen *screen, Error *error);

/* If the signal `ending` ended the view, this ends the program by it. */
void screen_close(Screen *screen, int ending);

/* Sends what has been drawn to the terminal. */
void screen_update(void);

/* Handles the signals that came. Returns the one that tells the program to end, or 0. */
int screen_take_signals(const Screen *screen);

/* Writes raw text on one line, piece by piece, and drops what passes the edge. */
typedef struct {
    const Screen *screen;
    int row, column;
    attr_t style;
} Pen;

/* Pads or cuts to `width` columns, and leaves a gap. A negative width aligns to the right, and 0
 * takes what the text needs. */
void pen_write(Pen *pen, int width, Colour colour, const char *format, ...) PRINTF_LIKE(4);
