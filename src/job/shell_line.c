#include "job/shell_line.h"

#include <stdlib.h>

#define OPERATORS ";&|<>()"

/* Moves `*rest` past one word, and adds that to `word`. False at the command's end. */
static bool next_word(const char **rest, Text *word)
{
    const char *at = *rest + strspn(*rest, " \t");
    if (!*at || strchr(OPERATORS "#", *at))
        return false;
    char quote = '\0';
    for (int depth = 0; *at && (quote || depth || !strchr(OPERATORS " \t", *at)); at++) {
        bool literal = quote == '\'';
        if (*at == quote || (!quote && strchr("'\"`", *at))) {
            quote = (char)(quote ? '\0' : *at);
            continue;
        }
        if (!literal && (starts_with(at, "$(") || starts_with(at, "${")) && !depth) {
            text_add(word, "%c", *at++);
            depth = 1;
        } else if (!literal && *at == '\\' && at[1]) {
            at++;
        } else if (!literal && depth) {
            depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
        }
        text_add(word, "%c", *at);
    }
    *rest = at;
    return true;
}

void shell_line_split(const char *line, WordList *words)
{
    size_t size = strlen(line) + 1;
    char *buffer = malloc(size);
    words->out_of_memory |= !buffer;
    while (buffer) {
        Text word = text_over(buffer, size);
        if (!next_word(&line, &word))
            break;
        words_add(words, "%s", buffer);
    }
    free(buffer);
}

size_t shell_line_offset(const char *line, int count)
{
    const char *rest = line;
    char buffer[1];
    Text unused = TEXT(buffer);
    while (count-- > 0)
        next_word(&rest, &unused);
    return (size_t)(rest - line);
}

void shell_command_add(WordList *words, const JobSpec *job, const char *line)
{
    words_add(words, "%s", job->shell);
    if (job->shell_option)
        words_add(words, "%s", job->shell_option);
    words_add(words, "-c");
    words_add(words, "%s%s", job->setup ? job->setup : "", line);
    if (job->script_name)
        words_add(words, "%s", job->script_name);
}
