#include "batch/setup_lines.h"
#include "base/hash.h"

#include <stdio.h>

/* `set -e` changes no job's work. A sum, so that a line can be taken out again. */
static uint64_t hash_of(const char *line, size_t length)
{
    return starts_with(line, "set -") && !memmem(line, length, "--", 2)
               ? 0
               : hash_bytes(HASH_START, line, length);
}

static LineMeaning meaning_of(char *line, char *end)
{
    LineMeaning meaning;
    Error ignored;
    *end = '\0';
    line_meaning(line, DIALECT_OTHER, "", &meaning, &ignored);
    *end = '\n';
    return meaning;
}

/* A sweep may assign to one variable a thousand times. Dropping an assignment that nothing has read
 * keeps the code short, and a job the same job when others are added before it. */
static void drop_overridden(SetupLines *setup, const char *line, const LineMeaning *new)
{
    size_t start = (size_t)(new->variable - line) + new->variable_length + 1;
    if (line[start - 1] != '=' ||
        memmem(line + start, new->length - start, new->variable, new->variable_length))
        return;
    for (char *end = strrchr(setup->code, '\n'); end;) {
        char *before = memrchr(setup->code, '\n', (size_t)(end - setup->code)),
             *earlier = before ? before + 1 : setup->code;
        LineMeaning old = meaning_of(earlier, end);
        if (old.variable && strncmp(earlier, line, start) == 0) {
            setup->hash -= hash_of(earlier, (size_t)(end - earlier));
            memmove(earlier, end + 1, strlen(end + 1) + 1);
            return;
        }
        if (!old.variable ||
            memmem(earlier, (size_t)(end - earlier), new->variable, new->variable_length))
            return;
        end = before;
    }
}

bool setup_add(SetupLines *setup, const char *line, const LineMeaning *meaning)
{
    if (meaning->variable)
        drop_overridden(setup, line, meaning);
    Text code = text_after(setup->code, sizeof setup->code);
    text_add(&code, "%.*s\n", (int)meaning->length, line);
    setup->hash += hash_of(line, meaning->length);
    return !code.overflowed;
}

void setup_add_script(Text *script, const char *code, Dialect dialect, const char *mask)
{
    if (dialect == DIALECT_OTHER || !*code) {
        text_add(script, "%s", code);
        return;
    }
    if (dialect == DIALECT_POSIX)
        text_add(script, "source() { gpuset_file=$1; shift; case $gpuset_file in */*) . "
                         "\"$gpuset_file\";; *) . \"./$gpuset_file\";; esac; }; ");
    text_add(script, "gpuset_mask=${%s-}\n", mask);
    char line[LONGEST_SETUP + 1];
    for (; *code; code += strlen(line) + (code[strlen(line)] == '\n')) {
        snprintf(line, sizeof line, "%.*s", (int)strcspn(code, "\n"), code);
        LineMeaning meaning;
        Error ignored;
        line_meaning(line, dialect, "", &meaning, &ignored);
        text_add(script, "%s%s\n", line, meaning.must_succeed ? " || exit" : "");
    }
    text_add(script, "export %s=\"$gpuset_mask\"\n", mask);
}
