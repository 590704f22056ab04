#include "batch/job_file.h"
#include "base/hash.h"
#include "base/units.h"
#include "host/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define BLANKS " \t\f\v"
#define LARGEST_FILE GIB

enum { LINE_ROOM = LONGEST_COMMAND + 1 };

static bool fail_spool(Error *error)
{
    return fail(error, ERROR_SYSTEM, "cannot keep the commands in /tmp: %s; free some space there",
                strerror(errno));
}

static bool ends_in_escape(const char *line, size_t length)
{
    size_t backslashes = 0;
    while (backslashes < length && line[length - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2;
}

/* The next command, with the lines that a backslash joins to it, and its first line's number. */
static LineStatus next_command(TextFile *source, char *command, char *more, int32_t *line,
                               Error *error)
{
    LineStatus status;
    const char *start = command;
    do {
        if ((status = text_file_next(source, command, LINE_ROOM, error)) != LINE_READ)
            return status;
        start = command + strspn(command, BLANKS);
    } while ((!*start || *start == '#') && source->number <= MOST_JOB_LINES);
    *line = (int32_t)source->number;
    size_t length = strlen(start);
    memmove(command, start, length + 1);
    while (ends_in_escape(command, length) && source->number <= MOST_JOB_LINES) {
        if ((status = text_file_next(source, more, LINE_ROOM, error)) == LINE_BAD)
            return status;
        if (status == LINE_END || length + strlen(more) > LINE_ROOM) {
            error_set(error, ERROR_USAGE, "%s:%" PRId32 ": %s", source->name, *line,
                      status == LINE_END ? "a backslash continues the last line; remove it"
                                         : "the command is over 100000 bytes; put it in a script");
            return LINE_BAD;
        }
        memcpy(command + length - 1, more, strlen(more) + 1);
        length = strlen(command);
    }
    while (length > 0 && strchr(BLANKS, command[length - 1]) &&
           !ends_in_escape(command, length - 1))
        command[--length] = '\0';
    return LINE_READ;
}

static bool add_job(JobFile *file, const char *command, int32_t line, int64_t offset, Error *error)
{
    if ((file->count & (file->count - 1)) == 0) {
        BatchJob *grown = realloc(file->jobs, (2 * file->count + 1) * sizeof *grown);
        if (!grown)
            return fail_no_memory(error);
        file->jobs = grown;
    }
    file->jobs[file->count++] = (BatchJob){.hash = hash_text(HASH_START, command),
                                           .line = line,
                                           .offset = offset,
                                           .length = (uint32_t)strlen(command),
                                           .failed_on = UNKNOWN};
    return fputs(command, file->spool) >= 0 || fail_spool(error);
}

static bool read_jobs(JobFile *file, TextFile *source, const LineCheck *check, Error *error)
{
    char command[LINE_ROOM + 1], more[LINE_ROOM];
    int32_t line;
    LineStatus status;
    for (int64_t offset = 0;
         (status = next_command(source, command, more, &line, error)) == LINE_READ;
         offset += (int64_t)strlen(command)) {
        if (source->number > MOST_JOB_LINES || offset > LARGEST_FILE)
            return fail(error, ERROR_USAGE, "%s is over the limit of %d lines and 1 GiB; split it",
                        source->name, MOST_JOB_LINES);
        JobSpec job = *check->job;
        job.line = command;
        if (!job_check_command(&job, check->vendor, error)) {
            error_rephrase(error, "%s:%" PRId32 ": %s", source->name, line, error->message);
            return false;
        }
        if (!add_job(file, command, line, offset, error))
            return false;
    }
    return status == LINE_END && (fflush(file->spool) == 0 || fail_spool(error));
}

static int compare_keys(const BatchJob *a, const BatchJob *b)
{
    return a->hash != b->hash ? (a->hash > b->hash) - (a->hash < b->hash)
                              : compare(a->occurrence, b->occurrence);
}

static int by_key(const void *a, const void *b)
{
    return compare_keys(*(BatchJob *const *)a, *(BatchJob *const *)b);
}

static bool index_jobs(JobFile *file, Error *error)
{
    file->by_key = calloc(file->count + 1, sizeof(BatchJob *));
    if (!file->by_key)
        return fail_no_memory(error);
    for (size_t i = 0; i < file->count; i++) {
        file->jobs[i].occurrence = (uint32_t)i; /* for now, to keep identical lines in order */
        file->by_key[i] = &file->jobs[i];
    }
    qsort(file->by_key, file->count, sizeof(BatchJob *), by_key);
    for (size_t i = 0; i < file->count; i++) {
        const BatchJob *previous = i ? file->by_key[i - 1] : NULL;
        BatchJob *job = file->by_key[i];
        job->occurrence = previous && previous->hash == job->hash ? previous->occurrence + 1 : 1;
    }
    return true;
}

bool job_file_read(JobFile *file, const char *path, const LineCheck *check, Error *error)
{
    bool piped = same(path, "-");
    *file = (JobFile){.spool = tmpfile()};
    if (!file->spool)
        return fail_spool(error);
    TextFile source = {.file = piped ? fdopen(dup(STDIN_FILENO), "r") : fopen(path, "re"),
                       .name = piped ? "standard input" : path};
    if (!source.file)
        return fail(error, ERROR_USAGE, "cannot read %s: %s; give a file with one command a line",
                    source.name, strerror(errno));
    bool read = read_jobs(file, &source, check, error) && index_jobs(file, error);
    fclose(source.file);
    return read;
}

void job_file_close(JobFile *file)
{
    if (file->spool)
        fclose(file->spool);
    free(file->jobs);
    free(file->by_key);
    *file = (JobFile){0};
}

bool job_file_command(const JobFile *file, const BatchJob *job, char *command, Error *error)
{
    command[job->length] = '\0';
    return pread(fileno(file->spool), command, job->length, job->offset) == (ssize_t)job->length ||
           fail_spool(error);
}

void job_key(const BatchJob *job, char key[JOB_KEY_SIZE])
{
    snprintf(key, JOB_KEY_SIZE, "%016" PRIx64 ".%" PRIu32, job->hash, job->occurrence);
}

BatchJob *job_file_find(const JobFile *file, const char *key)
{
    char *dot;
    BatchJob wanted = {.hash = strtoull(key, &dot, 16)}, *pointer = &wanted;
    wanted.occurrence = *dot == '.' ? (uint32_t)strtoul(dot + 1, NULL, 10) : 0;
    BatchJob **found = bsearch(&pointer, file->by_key, file->count, sizeof(BatchJob *), by_key);
    return found ? *found : NULL;
}
