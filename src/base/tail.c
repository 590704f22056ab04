#include "base/tail.h"
#include "base/files.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

void read_tail(const char *path, char *buffer, size_t size)
{
    struct stat status;
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode)
                 ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                 : -1;
    ssize_t length =
        fd < 0
            ? 0
            : larger(pread(fd, buffer, size - 1, larger(status.st_size - (int64_t)size + 1, 0)), 0);
    close_fd(&fd);
    for (ssize_t i = 0; i < length; i++)
        buffer[i] = (char)(buffer[i] ? buffer[i] : ' ');
    while (length > 0 && isspace((unsigned char)buffer[length - 1]))
        length--;
    buffer[length] = '\0';
}

const char *last_line_of(char *text, char **rest_ends)
{
    char *start = memrchr(text, '\n', (size_t)(*rest_ends - text)), *end = *rest_ends;
    if (end == text)
        return NULL;
    *rest_ends = start ? start : text;
    start = start ? start + 1 : text;
    while (end > start && end[-1] == '\r')
        end--;
    *end = '\0';
    return strrchr(start, '\r') ? strrchr(start, '\r') + 1 : start;
}
