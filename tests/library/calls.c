/* Makes the library's calls as its input says, and answers each line with one line.
 * Handles are numbered 0 to 9:
 *
 *     acquire N WORD...   context N WORD...   impatient N WORD...   list N [DEVICES]   current N
 *     release N   getenv NAME   setenv NAME VALUE   cuda [DEVICE]   fork   exit
 *     threads COUNT ROUNDS WORD...   misuse   disturb walk|load
 */
#include <dlfcn.h>
#include <gpuset.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANDLES = 10, MOST_WORDS = 16, MOST_THREADS = 16, MOST_CARDS = 16 };

static gpuset_gpus *handles[HANDLES];

static int number(const char *text)
{
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static void answer(gpuset_status status, const gpuset_gpus *gpus)
{
    static const char *const names[] = {"ok",         "busy",   "no-context", "invalid",
                                        "impossible", "driver", "system"};
    printf("%s", names[status]);
    if (status != GPUSET_OK)
        printf(" %s%s", gpus ? "AND A HANDLE " : "", gpuset_error());
    for (int i = 0; i < gpuset_count(gpus); i++)
        printf(" %s=cuda:%d", gpuset_label(gpus, i), gpuset_cuda_index(gpus, i));
}

static int say_reason(const char *reason, void *impatient)
{
    if (*reason)
        fprintf(stderr, "%s\n", reason);
    return *reason && *(bool *)impatient;
}

/* As a program would that knows nothing of gpuset. Prints the status and the device's address. */
static void use_cuda(const char *device)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY), *context = NULL;
    int (*start)(unsigned), (*retain)(void **, int), (*set_current)(void *);
    int (*get_address)(char *, int, int);
    *(void **)&start = dlsym(library, "cuInit");
    *(void **)&retain = dlsym(library, "cuDevicePrimaryCtxRetain");
    *(void **)&set_current = dlsym(library, "cuCtxSetCurrent");
    *(void **)&get_address = dlsym(library, "cuDeviceGetPCIBusId");
    char address[32] = "-";
    int status = start(0);
    if (!status && device && !(status = retain(&context, number(device))) &&
        !(status = set_current(context)))
        status = get_address(address, sizeof address, number(device));
    printf("%d %s", status, address);
}

typedef struct {
    int rounds;
    const char *const *request;
    atomic_int users[MOST_CARDS], granted, clashes;
} Contest;

static void *contend(void *data)
{
    Contest *contest = data;
    for (int round = 0; round < contest->rounds; round++) {
        gpuset_gpus *lease, *listed;
        if (gpuset_acquire(contest->request, NULL, NULL, &lease) != GPUSET_OK) {
            fprintf(stderr, "%s\n", gpuset_error());
            continue;
        }
        atomic_int *users = &contest->users[gpuset_index(lease, 0)];
        contest->clashes += ++*users > 1;
        contest->granted += gpuset_list(gpuset_uuid(lease, 0), &listed) == GPUSET_OK &&
                            gpuset_cuda_index(listed, 0) == gpuset_cuda_index(lease, 0) &&
                            strcmp(gpuset_state(listed, 0), "leased") == 0;
        gpuset_release(listed);
        --*users;
        gpuset_release(lease);
    }
    return NULL;
}

static void run_threads(int count, int rounds, const char *const *request)
{
    Contest contest = {.rounds = rounds, .request = request};
    pthread_t threads[MOST_THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], &attributes, contend, &contest);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%d granted, %d clashes", contest.granted, contest.clashes);
}

static int dawdle(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)library, (void)size, (void)data;
    return usleep(50);
}

/* As unwinders, profilers and plug-in hosts do, again and again. */
static void *disturb(void *what)
{
    for (;;) {
        if (!strcmp(what, "walk")) {
            dl_iterate_phdr(dawdle, NULL);
            usleep(50);
        } else {
            dlclose(dlopen("libresolv.so.2", RTLD_NOW));
        }
    }
    return NULL;
}

static void misuse(void)
{
    gpuset_gpus *gpus;
    gpuset_list(NULL, &gpus);
    gpuset_release(NULL);
    printf("%d %d %d %d; %d %d %d %d %d", gpuset_list(NULL, NULL), gpuset_current(NULL),
           gpuset_acquire(NULL, NULL, NULL, NULL), gpuset_acquire_context(NULL, NULL, NULL, NULL),
           gpuset_count(NULL), gpuset_index(gpus, -1), gpuset_cuda_index(gpus, gpuset_count(gpus)),
           (int)gpuset_memory_total(NULL, 0), gpuset_uuid(gpus, 1000) || gpuset_state(NULL, 0));
    gpuset_release(gpus);
}

/* The child takes over the input until it is told to exit. */
static void split(void)
{
    pid_t child = fork();
    if (child)
        waitpid(child, NULL, 0);
    printf(child ? "parent" : "child");
}

static void obey(const char *const *words)
{
    const char *verb = words[0];
    gpuset_gpus **handle = &handles[(unsigned)number(words[1]) % HANDLES];
    bool impatient = !strcmp(verb, "impatient");
    int status = -1;
    if (impatient || !strcmp(verb, "acquire"))
        status = gpuset_acquire(words + 2, say_reason, &impatient, handle);
    else if (!strcmp(verb, "context"))
        status = gpuset_acquire_context(words + 2, say_reason, &impatient, handle);
    else if (!strcmp(verb, "list"))
        status = gpuset_list(words[2], handle);
    else if (!strcmp(verb, "current"))
        status = gpuset_current(handle);
    else if (!strcmp(verb, "release")) {
        gpuset_release(*handle);
        *handle = NULL;
    } else if (!strcmp(verb, "getenv") && words[1])
        printf("%s", getenv(words[1]) ? getenv(words[1]) : "unset");
    else if (!strcmp(verb, "setenv") && words[1] && words[2])
        setenv(words[1], words[2], 1);
    else if (!strcmp(verb, "cuda"))
        use_cuda(words[1]);
    else if (!strcmp(verb, "threads"))
        run_threads(number(words[1]), number(words[2]), words + 3);
    else if (!strcmp(verb, "disturb") && words[1])
        pthread_create(&(pthread_t){0}, NULL, disturb, strcmp(words[1], "walk") ? "load" : "walk");
    else if (!strcmp(verb, "misuse"))
        misuse();
    else if (!strcmp(verb, "fork"))
        split();
    else
        _exit(strcmp(verb, "exit") != 0);
    if (status >= 0)
        answer(status, *handle);
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char line[1024]; fgets(line, sizeof line, stdin);) {
        const char *words[MOST_WORDS + 1] = {strtok(line, " \n")};
        for (int i = 1; i < MOST_WORDS && words[i - 1]; i++)
            words[i] = strtok(NULL, " \n");
        if (words[0])
            obey(words);
        putchar('\n');
    }
    for (int i = 0; i < HANDLES; i++)
        gpuset_release(handles[i]);
    return 0;
}
