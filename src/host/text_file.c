#include "host/text_file.h"
#include "base/text.h"

#include <errno.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool check_line(const TextFile *file, const char *line, size_t length, Error *error)
{
    if (file->number == 1 && (starts_with(line, "\xff\xfe") || starts_with(line, "\xfe\xff")))
        return fail(error, ERROR_USAGE, "%s is UTF-16 text; save it as UTF-8", file->name);
    if (strlen(line) < length)
        return fail(error, ERROR_USAGE,
                    "%s:%ld: there is a NUL byte, so this is a binary or UTF-16 file; give plain "
                    "UTF-8 text",
                    file->name, file->number);
    if (strchr(line, '\r'))
        return fail(error, ERROR_USAGE,
                    "%s:%ld: a carriage return stands inside the line; save the file with Unix or "
                    "Windows line endings",
                    file->name, file->number);
    return true;
}

LineStatus text_file_next(TextFile *file, char *line, size_t size, Error *error)
{
    size_t length = 0;
    int byte;
    while ((byte = getc_unlocked(file->file)) != EOF && byte != '\n' && length + 1 < size)
        line[length++] = (char)byte;
    if (ferror(file->file)) {
        error_set(error, ERROR_USAGE, "cannot read %s: %s", file->name, strerror(errno));
        return LINE_BAD;
    }
    if (byte == EOF && length == 0)
        return LINE_END;
    file->number++;
    while (length > 0 && line[length - 1] == '\r')
        length--;
    line[length] = '\0';
    if (!check_line(file, line, length, error))
        return LINE_BAD;
    if (byte != EOF && byte != '\n') {
        error_set(error, ERROR_USAGE, "%s:%ld: the line is over the limit of %zu bytes; shorten it",
                  file->name, file->number, size - 1);
        return LINE_BAD;
    }
    /* On any line, since files get joined with cat. */
    if (starts_with(line, BYTE_ORDER_MARK))
        text_copy(line, size, line + strlen(BYTE_ORDER_MARK));
    return LINE_READ;
}
