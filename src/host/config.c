#include "host/config.h"
#include "base/units.h"
#include "host/text_file.h"
#include "model/gpu_name.h"

#include <errno.h>
#include <ini.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

#define DEFAULT_FILE "/etc/gpuset.conf"
enum { MOST_LINES = 10000 };

typedef struct {
    TextFile file;
    Config *config;
    Error *error;
    long failed_line;
} Reading;

static bool set_state_dir(Config *config, const char *what, const char *value, Error *error)
{
    if (value[0] != '/' || strlen(value) >= sizeof config->state_dir)
        return fail(error, ERROR_USAGE,
                    "%s: '%.200s' is not an absolute path of under %zu bytes; write it like "
                    "/var/tmp/gpuset",
                    what, value, sizeof config->state_dir);
    COPY(config->state_dir, value);
    for (size_t end = strlen(value); end > 1 && config->state_dir[end - 1] == '/'; end--)
        config->state_dir[end - 1] = '\0';
    return true;
}

/* A list's key may be repeated. */
static bool extend(char *list, const char *what, const char *value, Error *error)
{
    Text text = {.data = list, .size = CONFIG_LINE_SIZE, .length = strlen(list)};
    if (*value)
        text_separate(&text, ",");
    text_add(&text, "%s", value);
    return !text.overflowed || fail(error, ERROR_USAGE, "%s: the list is over %d bytes; shorten it",
                                    what, CONFIG_LINE_SIZE - 1);
}

static bool set_exclude(Config *config, const char *what, const char *value, Error *error)
{
    if (gpu_names_use_runtime(value))
        return fail(error, ERROR_USAGE,
                    "%s: the runtime's numbers differ from user to user; name the GPU by its UUID",
                    what);
    return (!*value || gpu_names_check(what, value, error)) &&
           extend(config->exclude, what, value, error);
}

static bool set_key(Config *config, const char *what, const char *key, const char *value,
                    Error *error)
{
    if (same(key, "state_dir"))
        return set_state_dir(config, what, value, error);
    if (same(key, "exclude"))
        return set_exclude(config, what, value, error);
    if (same(key, "desktop"))
        return extend(config->desktop, what, value, error);
    if (same(key, "patience"))
        return parse_time(what, value, &config->patience, error);
    if (same(key, "max_reserve"))
        return parse_time(what, value, &config->max_reserve, error);
    if (same(key, "idle_memory"))
        return parse_size(what, value, &config->idle_memory, error);
    if (same(key, "max_gpus_per_user"))
        return parse_count(what, value, 1, 100000, &config->max_gpus_per_user, error);
    return fail(error, ERROR_USAGE,
                "%s: unknown key; the keys are state_dir, exclude, patience, idle_memory, desktop, "
                "max_gpus_per_user and max_reserve",
                what);
}

static int take_setting(void *context, const char *section, const char *key, const char *value)
{
    (void)section;
    Reading *reading = context;
    char what[512], bare[CONFIG_LINE_SIZE];
    snprintf(what, sizeof what, "%.400s:%ld: %.60s", reading->file.name, reading->file.number, key);
    size_t length = strlen(value);
    if (length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0]) {
        text_copy(bare, length - 1, value + 1);
        value = bare;
    }
    if (!set_key(reading->config, what, key, value, reading->error))
        reading->failed_line = reading->file.number;
    return !reading->failed_line;
}

static char *next_line(char *line, int size, void *context)
{
    Reading *reading = context;
    if (reading->failed_line)
        return NULL;
    LineStatus status = text_file_next(&reading->file, line, (size_t)size, reading->error);
    if (status == LINE_READ && reading->file.number > MOST_LINES) {
        error_set(reading->error, ERROR_USAGE, "%s has over %d lines; is it the right file?",
                  reading->file.name, MOST_LINES);
        status = LINE_BAD;
    }
    if (status == LINE_BAD)
        reading->failed_line = reading->file.number + 1;
    return status == LINE_READ ? line : NULL;
}

static void set_dialect(void)
{
    static char comment_marks[] = "#;";
    ini_allow_multiline = false;
    ini_inline_comment_prefixes = comment_marks;
    ini_max_line = CONFIG_LINE_SIZE;
}

static bool read_file(Config *config, Error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *named = getenv("GPUSET_CONFIG");
    bool is_default = !named || !*named;
    Reading reading = {
        .file.name = is_default ? DEFAULT_FILE : named, .config = config, .error = error};
    reading.file.file = fopen(reading.file.name, "re");
    if (!reading.file.file)
        return (is_default && errno == ENOENT) ||
               fail(error, ERROR_USAGE, "cannot read the configuration %s: %s; %s",
                    reading.file.name, strerror(errno),
                    is_default ? "make it readable by all" : "mend or unset GPUSET_CONFIG");
    pthread_once(&once, set_dialect);
    int bad_line = ini_parse_stream(next_line, &reading, take_setting, &reading);
    fclose(reading.file.file);
    if (bad_line && bad_line != reading.failed_line)
        return fail(error, ERROR_USAGE, "%s:%d: this is not a setting; write 'key = value'",
                    reading.file.name, bad_line);
    return !reading.failed_line;
}

bool config_read(Config *config, Error *error)
{
    *config = (Config){.state_dir = "/var/tmp/gpuset",
                       .patience = HOUR,
                       .idle_memory = 256 * MIB,
                       .max_reserve = FOREVER,
                       .driver_timeout = MINUTE};
    const char *folder = getenv("GPUSET_STATE_DIR"), *timeout = getenv("GPUSET_DRIVER_TIMEOUT");
    if (!read_file(config, error) ||
        (folder && *folder && !set_state_dir(config, "GPUSET_STATE_DIR", folder, error)) ||
        (timeout && *timeout &&
         !parse_time("GPUSET_DRIVER_TIMEOUT", timeout, &config->driver_timeout, error)))
        return false;
    return config->driver_timeout > 0 ||
           fail(error, ERROR_USAGE, "GPUSET_DRIVER_TIMEOUT: the driver needs some time; try 60s");
}
