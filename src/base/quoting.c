#include "base/quoting.h"

void shell_add_quoted(Text *code, Shell shell, const char *text)
{
    text_add(code, "'");
    for (; *text; text++) {
        /* Outside the quotes, a backslash makes one character plain in every shell. */
        bool special = *text == '\'' || (*text == '\\' && shell != SHELL_POSIX) ||
                       (*text == '!' && shell == SHELL_CSH);
        text_add(code, special ? "'\\%c'" : "%c", *text);
    }
    text_add(code, "'");
}

void shell_add_word(Text *code, const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";
    if (*text && !text[strspn(text, plain)])
        text_add(code, "%s", text);
    else
        shell_add_quoted(code, SHELL_POSIX, text);
}
