#include "job/recipe.h"
#include "base/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADING "gpuset-recipe 1"
#define END "end" /* tells a whole file from one that a full disk cut short */

enum { FOLDER = 1, UMASK, WORD_COUNT, WORDS };

static void put_all(FILE *file, char *const *fields)
{
    for (; *fields; fields++)
        fprintf(file, "%s%c", *fields, '\0');
}

void recipe_save(const History *history, const char *id, char *const *words)
{
    char folder[PATH_MAX];
    absolute_path(".", folder);
    mode_t mask = umask(0);
    umask(mask);
    size_t count = 0;
    while (words[count])
        count++;
    int fd = history_open_file(history, RECIPES_FOLDER, id, O_WRONLY | O_CREAT | O_EXCL);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file)
        return;
    fprintf(file, HEADING "%c%s%c%o%c%zu%c", '\0', folder, '\0', (unsigned)mask, '\0', count, '\0');
    put_all(file, words);
    put_all(file, (char *[]){"", NULL});
    put_all(file, environ);
    put_all(file, (char *[]){END, NULL});
    fclose(file);
}

static void read_fields(FILE *file, WordList *fields)
{
    char *field = NULL;
    size_t room = 0;
    while (getdelim(&field, &room, '\0', file) > 0)
        words_add(fields, "%s", field);
    free(field);
    fclose(file);
}

bool recipe_load(const History *history, const char *id, Recipe *recipe)
{
    *recipe = (Recipe){0};
    WordList *fields = &recipe->fields;
    int fd = history_open_file(history, RECIPES_FOLDER, id, O_RDONLY);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (file)
        read_fields(file, fields);
    int64_t count;
    if (fields->count < WORDS + 3 || fields->out_of_memory || !same(fields->at[0], HEADING) ||
        !same(fields->at[fields->count - 1], END) ||
        !parse_number(fields->at[WORD_COUNT], 1, (int64_t)fields->count - WORDS - 2, &count))
        return false;
    char **ends[] = {&fields->at[WORDS + count], &fields->at[fields->count - 1]};
    for (size_t i = 0; i < LENGTH(ends); i++) {
        free(*ends[i]);
        *ends[i] = NULL;
    }
    recipe->folder = fields->at[FOLDER];
    recipe->umask = (mode_t)strtol(fields->at[UMASK], NULL, 8);
    recipe->words = fields->at + WORDS;
    recipe->environment = ends[0] + 1;
    return true;
}
