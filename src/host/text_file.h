/* Reads the lines of a file that a person saved: a byte-order mark and CRLF make no difference. */
#pragma once

#include "base/error.h"

#include <stdio.h>

typedef struct {
    FILE *file;
    const char *name; /* for messages */
    long number;      /* of the line last read */
} TextFile;

typedef enum { LINE_READ, LINE_END, LINE_BAD } LineStatus;

/* The next line, without its ending. LINE_BAD for one that does not fit, or is not text. */
LineStatus text_file_next(TextFile *file, char *line, size_t size, Error *error);
