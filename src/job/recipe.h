/* What `rerun` needs to start a job again: gpuset's own arguments, and the folder, the umask and
 * the environment that it had. */
#pragma once

#include "base/words.h"
#include "job/history.h"

/* Of this process. `words` begins with the command, such as "run". */
void recipe_save(const History *history, const char *id, char *const *words);

typedef struct {
    const char *folder;
    mode_t umask;
    char **words, **environment; /* both end in NULL */
    WordList fields;             /* what they point into */
} Recipe;

/* Free its `fields` either way. */
bool recipe_load(const History *history, const char *id, Recipe *recipe);
