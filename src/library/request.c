#include "library/request.h"
#include "model/gpu_name.h"

static bool set_count(Request *request, const char *value, Error *error)
{
    int64_t count = COUNT_ALL;
    if (!same(value, "all") && !parse_number(value, 1, 1000000, &count))
        return fail(error, ERROR_USAGE,
                    "count: '%.80s' is not a number of GPUs; write 1 or more, or all", value);
    request->count = (int)count;
    return true;
}

static bool set_capability(Request *request, const char *value, Error *error)
{
    char buffer[16];
    COPY(buffer, value);
    char *dot = strchr(buffer, '.');
    int64_t major, minor = 0;
    if (dot)
        *dot = '\0';
    if (!parse_number(buffer, 1, 29, &major) || (dot && !parse_number(dot + 1, 0, 9, &minor)))
        return fail(error, ERROR_USAGE,
                    "min-cc: '%.80s' is not a compute capability; write it like 8.0 or 8.6", value);
    request->min_capability = (int)(major * 10 + minor);
    return true;
}

static bool set_ids(Request *request, const char *value, Error *error)
{
    request->ids = same(value, "index") ? IDS_INDEX : same(value, "uuid") ? IDS_UUID : IDS_AUTO;
    return request->ids != IDS_AUTO || same(value, "auto") ||
           fail(error, ERROR_USAGE, "ids: '%.80s' is not a style; write auto, index or uuid",
                value);
}

static bool set_option(Request *request, const char *word, Error *error)
{
    const char *equals = strchr(word, '='), *value = equals ? equals + 1 : "";
    if (starts_with(word, "count="))
        return set_count(request, value, error);
    if (starts_with(word, "min-cc="))
        return set_capability(request, value, error);
    if (starts_with(word, "ids="))
        return set_ids(request, value, error);
    if (starts_with(word, "mem="))
        return parse_size("mem", value, &request->memory, error);
    if (starts_with(word, "wait="))
        return parse_time("wait", value, &request->wait, error);
    if (starts_with(word, "devices="))
        request->devices = value;
    else if (starts_with(word, "exclude="))
        request->exclude = value;
    else if (starts_with(word, "model="))
        request->model = value;
    else if (starts_with(word, "note="))
        request->note = value;
    else if (same(word, "share"))
        request->share = true;
    else if (same(word, "ignore-mask"))
        request->ignore_mask = true;
    else if (same(word, "no-wait"))
        request->wait = 0;
    else
        return fail(error, ERROR_USAGE,
                    "'%.80s' is not part of a request; write count=, devices=, exclude=, model=, "
                    "min-cc=, mem=, wait=, ids= or note= with a value, or share, no-wait or "
                    "ignore-mask",
                    word);
    return true;
}

bool request_from_words(const char *const *words, Request *request, Error *error)
{
    *request = request_default();
    for (; words && *words; words++)
        if (!set_option(request, *words, error))
            return false;
    if (strlen(request->note) > MAX_NOTE)
        return fail(error, ERROR_USAGE, "note: the limit is %d bytes; shorten it", MAX_NOTE);
    return gpu_names_check("devices", request->devices, error) &&
           gpu_names_check("exclude", request->exclude, error);
}
