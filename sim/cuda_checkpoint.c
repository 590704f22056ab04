/* Simulated CUDA: the checkpoint calls. As on a real driver, a thread of the process itself does
 * the work, so one that is stopped does not answer, and one whose caller is killed carries on. */
#include "base/files.h"
#include "base/hash.h"
#include "contexts.h"
#include "cuda.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

typedef enum { CALL_STATE, CALL_LOCK, CALL_CHECKPOINT, CALL_RESTORE, CALL_UNLOCK } Call;

typedef struct {
    Call call;
    unsigned timeout_ms;
    int status;
    unsigned state;
    int thread;
} Message;

static unsigned state = CHECKPOINT_STATE_RUNNING, calls_under_way;
static int listener = -1;
static sigset_t creators_mask; /* the real driver's thread blocks no signal of its own accord */

/* The card's word on how far its work has come. As on a real driver, the page is closed while the
 * process is parked, and the calls that read it do not block. */
static volatile int *progress;

static void wait_while(unsigned *word, unsigned value)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL);
    __asm__ volatile(""); /* no tail call, so that this library is the caller */
}

void call_begin(void)
{
    for (;;) {
        __atomic_add_fetch(&calls_under_way, 1, __ATOMIC_SEQ_CST);
        unsigned seen = __atomic_load_n(&state, __ATOMIC_SEQ_CST);
        if (seen == CHECKPOINT_STATE_RUNNING)
            return;
        call_end();
        wait_while(&state, seen);
    }
}

void call_end(void)
{
    __atomic_sub_fetch(&calls_under_way, 1, __ATOMIC_SEQ_CST);
}

int cuCtxSynchronize(void)
{
    int device, status = cuCtxGetDevice(&device);
    return status ? status : *progress;
}

static int enter_state(unsigned next)
{
    __atomic_store_n(&state, next, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, INT_MAX);
    return CU_SUCCESS;
}

/* For tests, which wait for a call to have arrived. */
static void log_event(const char *event)
{
    char path[PATH_MAX];
    sim_path(path, sizeof path, "contexts/calls-of-%d", (int)getpid());
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    dprintf(fd, "%s\n", event);
    close_fd(&fd);
}

/* Hangs for as long as the machine file says so. Returns whether it says to fail. */
static bool is_to_fail(Call call)
{
    for (;; clock_sleep(10 * MILLISECOND)) {
        const SimMachine *machine = sim_machine();
        const int outcomes[] = {machine->on_state, machine->on_lock, machine->on_checkpoint,
                                machine->on_restore, machine->on_unlock};
        if (outcomes[call] != CALL_HANGS)
            return outcomes[call] == CALL_FAILS;
    }
}

static void spend_moving(int microseconds_per_gib)
{
    const SimMachine *machine = sim_machine();
    int64_t microseconds = 500000 + primaries_size() / MIB * microseconds_per_gib / 1024;
    if (machine->move_speed)
        clock_sleep(microseconds * 1000 / machine->move_speed);
    else
        sim_spend(machine, (int)microseconds);
}

static int lock(bool in_long_kernel, unsigned timeout_ms)
{
    if (in_long_kernel) {
        sim_spend(sim_machine(), (int)timeout_ms * 1000);
        return CU_ERROR_NOT_READY;
    }
    enter_state(CHECKPOINT_STATE_LOCKED);
    while (__atomic_load_n(&calls_under_way, __ATOMIC_SEQ_CST))
        clock_sleep(MILLISECOND);
    return CU_SUCCESS;
}

static int carry_out(const Message *message)
{
    static const unsigned needed[] = {[CALL_LOCK] = CHECKPOINT_STATE_RUNNING,
                                      [CALL_CHECKPOINT] = CHECKPOINT_STATE_LOCKED,
                                      [CALL_RESTORE] = CHECKPOINT_STATE_CHECKPOINTED,
                                      [CALL_UNLOCK] = CHECKPOINT_STATE_LOCKED};
    Call call = message->call;
    static const char *const names[] = {"state", "lock", "checkpoint", "restore", "unlock"};
    log_event(names[call]);
    bool fails = is_to_fail(call);
    if (call == CALL_STATE)
        return fails ? CU_ERROR_OPERATING_SYSTEM : CU_SUCCESS;
    if (state != needed[call])
        return state == CHECKPOINT_STATE_FAILED ? CU_ERROR_OPERATING_SYSTEM
                                                : CU_ERROR_ILLEGAL_STATE;
    if (call == CALL_LOCK)
        return lock(fails, message->timeout_ms);
    if (call == CALL_UNLOCK)
        return fails ? CU_ERROR_UNKNOWN : enter_state(CHECKPOINT_STATE_RUNNING);
    if (call == CALL_CHECKPOINT && fails)
        return CU_ERROR_NOT_SUPPORTED;
    /* The real thread allocates, and so waits for locks that the job's own threads may hold. A
     * test can hold this one for as long as it likes. */
    flockfile(stderr);
    funlockfile(stderr);
    if (call == CALL_CHECKPOINT) {
        mprotect((void *)progress, sizeof *progress, PROT_NONE);
        spend_moving(610000);
        primaries_move_out();
        return enter_state(CHECKPOINT_STATE_CHECKPOINTED);
    }
    int status = fails ? CU_ERROR_OUT_OF_MEMORY : primaries_move_in();
    if (status && !fails)
        log_event("no-room");
    spend_moving(status ? 0 : 230000);
    mprotect((void *)progress, sizeof *progress, status ? PROT_NONE : PROT_READ);
    enter_state(status ? CHECKPOINT_STATE_FAILED : CHECKPOINT_STATE_LOCKED);
    return status;
}

static void *answer_calls(void *unused)
{
    pthread_sigmask(SIG_SETMASK, &creators_mask, NULL);
    for (int caller;
         (caller = (int)TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC))) >= 0;
         close(caller)) {
        Message message;
        struct ucred peer;
        if (recv(caller, &message, sizeof message, 0) != sizeof message ||
            message.call > CALL_UNLOCK ||
            getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
            continue;
        message.status =
            peer.uid && peer.uid != geteuid() ? CU_ERROR_OPERATING_SYSTEM : carry_out(&message);
        message.state = state;
        message.thread = (int)syscall(SYS_gettid);
        send(caller, &message, sizeof message, MSG_NOSIGNAL);
    }
    return unused;
}

/* Some of the real driver's threads always look like a call that blocks. */
static void *wait_for_good(void *unused)
{
    for (unsigned never = 0;;)
        wait_while(&never, 0);
    return unused;
}

static struct sockaddr_un address_of(int pid)
{
    char path[PATH_MAX];
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    sim_path(path, sizeof path, "%d", pid);
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "gpuset-sim/%llx",
             (unsigned long long)hash_text((uint64_t)sim_pid_namespace(), path));
    return address;
}

static void stop_listening(void)
{
    close_fd(&listener);
}

static void start_threads(void)
{
    progress = mmap(NULL, sizeof *progress, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_sigmask(SIG_SETMASK, NULL, &creators_mask);
    struct sockaddr_un address = address_of(getpid());
    listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return;
    pthread_atfork(NULL, NULL, stop_listening);
    sim_start_thread(answer_calls, "cuda00001400006");
    sim_start_thread(wait_for_good, NULL);
}

void checkpoint_serve(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_threads);
}

static int ask(int pid, Message message, Message *answer)
{
    if (!sim_machine() || !sim_driver_at_least(sim_machine(), 570, 0))
        return CU_ERROR_NOT_SUPPORTED;
    struct sockaddr_un address = address_of(pid);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        message.status = CU_ERROR_NOT_INITIALIZED;
    else if (send(fd, &message, sizeof message, MSG_NOSIGNAL) < 0 ||
             recv(fd, &message, sizeof message, 0) <= 0)
        message.status = CU_ERROR_OPERATING_SYSTEM;
    close_fd(&fd);
    if (answer)
        *answer = message;
    return message.status;
}

int cuCheckpointProcessGetState(int pid, unsigned *its_state)
{
    Message answer = {0};
    int status = ask(pid, (Message){.call = CALL_STATE}, &answer);
    *its_state = answer.state;
    return status;
}

int cuCheckpointProcessGetRestoreThreadId(int pid, int *thread)
{
    Message answer = {0};
    int status = ask(pid, (Message){.call = CALL_STATE}, &answer);
    *thread = answer.thread;
    return status;
}

int cuCheckpointProcessLock(int pid, const CudaLockArguments *arguments)
{
    return ask(pid,
               (Message){.call = CALL_LOCK, .timeout_ms = arguments ? arguments->timeoutMs : 0},
               NULL);
}

int cuCheckpointProcessCheckpoint(int pid)
{
    return ask(pid, (Message){.call = CALL_CHECKPOINT}, NULL);
}

int cuCheckpointProcessRestore(int pid)
{
    return ask(pid, (Message){.call = CALL_RESTORE}, NULL);
}

int cuCheckpointProcessUnlock(int pid)
{
    return ask(pid, (Message){.call = CALL_UNLOCK}, NULL);
}
