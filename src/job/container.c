#include "job/container.h"
#include "acquire/grant_from_record.h"
#include "base/tool.h"
#include "job/bind.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define ANSWER_TIME MINUTE

enum { MOST_ADDED = MAX_GPUS + 2 * MOST_VARIABLES + 8, ID_SIZE = 72 };

static void add_word(Container *container, const char *format, ...) PRINTF_LIKE(2);

/* A word that there was no memory for is NULL. */
static void add_word(Container *container, const char *format, ...)
{
    char **word = &container->words[container->count++];
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(word, format, arguments) < 0)
        *word = NULL;
    va_end(arguments);
}

static void add_environment(Container *container, const Variables *inside)
{
    for (size_t i = 0; i < inside->count; i++) {
        add_word(container, "--env");
        add_word(container, "%s=%s", inside->at[i].name, inside->at[i].value);
    }
}

static void add_docker_options(Container *container, const Grant *grant, bool bound)
{
    if (container->line.runtime == RUNTIME_DOCKER) /* the value is CSV, hence the inner quotes */
        add_word(container, "--gpus=\"device=%s\"", grant->uuids);
    for (const char *uuid = grant->uuids; container->line.runtime == RUNTIME_PODMAN && *uuid;
         uuid += *uuid == ',') {
        int length = (int)strcspn(uuid, ",");
        add_word(container, "--device=nvidia.com/gpu=%.*s", length, uuid);
        uuid += length;
    }
    snprintf(container->label, sizeof container->label, "label=gpuset.lease=%s", grant->id);
    add_word(container, "--%s", container->label);
    /* Docker's containers are its daemon's children, and inherit nothing from us. */
    if (bound && container->line.runtime == RUNTIME_DOCKER && !container->line.sets_cpus) {
        char buffer[CPU_LIST_SIZE];
        Text cpus = TEXT(buffer);
        text_add_own_cpus(&cpus);
        add_word(container, "--cpuset-cpus=%s", buffer);
    }
}

/* Through the environment, since --env splits its value at commas. These outlast --cleanenv. */
static void set_apptainer_variables(Runtime runtime, const Grant *grant, Variables *variables)
{
    bool is_old = runtime == RUNTIME_SINGULARITY;
    variables_set(variables, "CUDA_VISIBLE_DEVICES", grant->uuids);
    variables_set(variables,
                  is_old ? "SINGULARITYENV_CUDA_VISIBLE_DEVICES"
                         : "APPTAINERENV_CUDA_VISIBLE_DEVICES",
                  grant->uuids);
    variables_set(
        variables,
        is_old ? "APPTAINERENV_CUDA_VISIBLE_DEVICES" : "SINGULARITYENV_CUDA_VISIBLE_DEVICES", NULL);
}

static void add_options(Container *container, const Grant *grant, bool bound, Variables *variables)
{
    Runtime runtime = container->line.runtime;
    if (runtime == RUNTIME_APPTAINER || runtime == RUNTIME_SINGULARITY) {
        add_word(container, "--nv");
        set_apptainer_variables(runtime, grant, variables);
        return;
    }
    Grant seen = *grant;
    if (runtime == RUNTIME_ENROOT) /* it may leave the other cards' nodes in reach */
        COPY(seen.mask, grant->uuids);
    else
        add_docker_options(container, grant, bound);
    grant_renumber(&seen);
    Variables inside;
    variables_of_grant(&inside, &seen);
    if (runtime == RUNTIME_ENROOT && !container->line.sets_capabilities)
        variables_set(&inside, "NVIDIA_DRIVER_CAPABILITIES", "compute,utility");
    add_environment(container, &inside);
}

bool container_prepare(Container *container, const Grant *grant, bool bound, Variables *variables,
                       Error *error)
{
    char *const *words = container->line.words;
    size_t count = 0;
    while (words[count])
        count++;
    container->words = calloc(count + MOST_ADDED, sizeof(char *));
    container->count = 0;
    if (!container->words)
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        add_word(container, "%s", words[i]);
        if (i == (size_t)container->line.verb)
            add_options(container, grant, bound, variables);
    }
    for (size_t i = 0; i < container->count; i++)
        if (!container->words[i])
            return fail_no_memory(error);
    return true;
}

void container_close(Container *container)
{
    while (container->count > 0)
        free(container->words[--container->count]);
    free(container->words);
    container->words = NULL;
}

bool container_needs_watching(const Container *container)
{
    return container->line.runtime == RUNTIME_DOCKER || container->line.runtime == RUNTIME_PODMAN;
}

/* Runs another subcommand of four words at most, with the user's own options for the runtime. */
static char *ask_runtime(const Container *container, const char *const subcommand[4],
                         int64_t timeout)
{
    size_t own = (size_t)container->line.subcommand;
    const char **words = calloc(own + 5, sizeof(char *));
    if (!words)
        return NULL;
    memcpy(words, container->line.words, own * sizeof(char *));
    memcpy(words + own, subcommand, 4 * sizeof(char *));
    Error ignored;
    char *answer = tool_run(&(Tool){.words = words, .timeout = timeout}, &ignored);
    free(words);
    return answer;
}

/* If the runtime cannot tell, the lease ends, and the card counts as busy while it is used. */
static bool find_running(const Container *container, char id[ID_SIZE])
{
    char *listed = ask_runtime(
        container, (const char *[]){"ps", "--quiet", "--filter", container->label}, ANSWER_TIME);
    snprintf(id, ID_SIZE, "%.*s", listed ? (int)strspn(listed, "0123456789abcdef") : 0,
             listed ? listed : "");
    free(listed);
    return id[0];
}

static void outlast(void *context)
{
    for (char id[ID_SIZE]; find_running(context, id); clock_sleep(100 * MILLISECOND))
        free(ask_runtime(context, (const char *[]){"wait", id, NULL, NULL}, FOREVER));
}

bool container_watch(Container *container, const Grant *grant, Error *error)
{
    Duty duty = {"gpuset-keeper", NULL, outlast, container};
    return guardian_start(&container->guardian, &duty, grant->file.fd, error);
}

bool container_finish(Container *container, int64_t grace)
{
    char id[ID_SIZE], seconds[24];
    bool running = find_running(container, id);
    if (running && grace != UNKNOWN) {
        snprintf(seconds, sizeof seconds, "%lld", (long long)(grace / SECOND));
        free(ask_runtime(container, (const char *[]){"stop", "-t", seconds, id},
                         grace + ANSWER_TIME));
        running = find_running(container, id);
    }
    if (!running)
        guardian_finish(&container->guardian, true);
    return running;
}
