/* A command line that is put together word by word. */
#pragma once

#include "base/error.h"

/* Zero it to begin. */
typedef struct {
    char **at; /* ends in NULL, once there is a word */
    size_t count;
    bool out_of_memory; /* a word is missing for that reason */
} WordList;

void words_add(WordList *words, const char *format, ...) PRINTF_LIKE(2);
void words_free(WordList *words);
