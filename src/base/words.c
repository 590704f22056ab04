#include "base/words.h"

#include <stdio.h>
#include <stdlib.h>

void words_add(WordList *words, const char *format, ...)
{
    char **grown = realloc(words->at, (words->count + 2) * sizeof(char *));
    va_list arguments;
    va_start(arguments, format);
    if (grown && vasprintf(&grown[words->count], format, arguments) >= 0)
        words->count++;
    else
        words->out_of_memory = true;
    va_end(arguments);
    if (grown) {
        grown[words->count] = NULL;
        words->at = grown;
    }
}

void words_free(WordList *words)
{
    while (words->count > 0)
        free(words->at[--words->count]);
    free(words->at);
    *words = (WordList){0};
}
