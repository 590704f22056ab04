#include "model/gpu_name.h"
#include "base/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"
enum { HIGHEST_NUMBER = 999999 };

/* Either does on any machine: PyTorch calls HIP's devices cuda too. */
static const char *const runtime_prefixes[] = {"cuda:", "hip:"};

static bool parse_index(const char *text, int *index)
{
    int64_t number = 0;
    bool parsed = parse_number(text, 0, HIGHEST_NUMBER, &number);
    *index = (int)number;
    return parsed;
}

static bool parse_pair(const char *text, char separator, GpuName *name)
{
    char copy[UUID_SIZE];
    COPY(copy, text);
    char *middle = strchr(copy, separator);
    if (!middle)
        return false;
    *middle = '\0';
    return parse_index(copy, &name->first) && parse_index(middle + 1, &name->last);
}

/* [domain:]bus:device.function, or domain:bus:device. */
static bool parse_pci(const char *text, PciAddress *pci)
{
    unsigned parts[3];
    int count = 0;
    for (;; text++) {
        size_t digits = strspn(text, HEX_DIGITS);
        if (digits == 0 || digits > 8 || count == 3)
            return false;
        parts[count++] = (unsigned)strtoul(text, NULL, 16);
        text += digits;
        if (*text != ':')
            break;
    }
    bool has_function = text[0] == '.' && text[1] >= '0' && text[1] <= '7' && !text[2];
    if (!(count == 3 && !*text) && !(count >= 2 && has_function))
        return false;
    *pci = (PciAddress){count == 3 ? parts[0] : 0, parts[count - 2], parts[count - 1],
                        has_function ? (unsigned)(text[1] - '0') : 0};
    return true;
}

static bool classify(GpuName *name)
{
    const char *text = name->text;
    if (strncasecmp(text, "GPU-", 4) == 0 || strncasecmp(text, "MIG-", 4) == 0) {
        name->kind = NAME_UUID;
        return isxdigit((unsigned char)text[4]) || starts_with(text, "MIG-GPU-");
    }
    for (size_t i = 0; i < LENGTH(runtime_prefixes); i++)
        if (strncasecmp(text, runtime_prefixes[i], strlen(runtime_prefixes[i])) == 0) {
            name->kind = NAME_RUNTIME;
            return parse_index(text + strlen(runtime_prefixes[i]), &name->first);
        }
    if (parse_index(text, &name->first))
        name->last = name->first;
    else if (parse_pair(text, '-', name))
        return name->first <= name->last;
    else if (parse_pair(text, ':', name))
        name->kind = NAME_INSTANCE;
    else if (parse_pci(text, &name->pci))
        name->kind = NAME_PCI;
    else
        return false;
    return true;
}

bool gpu_name_next(const char *what, const char **list, GpuName *name, Error *error)
{
    const char *start = *list + strspn(*list, " ");
    size_t length = strcspn(start, ", ");
    const char *rest = start + length + strspn(start + length, " ");
    *list = *rest ? rest + (*rest == ',') : NULL;
    *name = (GpuName){.kind = NAME_RANGE};
    memcpy(name->text, start, length < UUID_SIZE ? length : UUID_SIZE - 1);
    if (length >= UUID_SIZE || !classify(name))
        return fail(error, ERROR_USAGE,
                    "%s: '%s' does not name a GPU; write a list like 1, 0,2, 0-3, cuda:1, 0:1, a "
                    "UUID (GPU-af7b) or a PCI address (3b:00.0)",
                    what, name->text);
    return true;
}

bool gpu_names_check(const char *what, const char *list, Error *error)
{
    GpuName name;
    while (list)
        if (!gpu_name_next(what, &list, &name, error))
            return false;
    return true;
}

int uuid_match(const char *uuid, const char *prefix, const char **end)
{
    int digits = 0;
    for (;; uuid++, prefix++, digits++) {
        uuid += strspn(uuid, "-");
        prefix += strspn(prefix, "-");
        *end = prefix;
        if (!*uuid || !isxdigit((unsigned char)*prefix))
            return digits;
        if (tolower((unsigned char)*uuid) != tolower((unsigned char)*prefix))
            return UNKNOWN;
    }
}

bool gpu_names_use_runtime(const char *list)
{
    for (size_t i = 0; list && i < LENGTH(runtime_prefixes); i++)
        if (strcasestr(list, runtime_prefixes[i]))
            return true;
    return false;
}

bool gpu_names_mean_all(const char *list)
{
    return strcasecmp(list, "all") == 0;
}

bool vendor_name_check(const char *what, const char *name, Error *error)
{
    return strcasecmp(name, "nvidia") == 0 || strcasecmp(name, "amd") == 0 ||
           fail(error, ERROR_USAGE,
                "%s: '%.80s' is no vendor that gpuset knows; write nvidia or amd", what, name);
}
