#include "cli/command.h"
#include "cli/see/top/view.h"
#include "diagnose/termination.h"
#include "history/unfinished.h"
#include "job/job.h"
#include "model/gpu_name.h"
#include "observe/sampler.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define SHORTEST_INTERVAL (100 * MILLISECOND)
#define ENDING_POLL (100 * MILLISECOND)

enum { KEY_ESCAPE = 27, KEY_RUB_OUT = 127, PAGE = 10 };

typedef enum { KILL_NONE, KILL_ASKING, KILL_ENDING } KillStage;

typedef struct {
    Screen screen;
    View view;
    Sampler sampler;
    KillStage stage;
    Targets targets;
    Termination termination;
    bool quitting;
} Top;

static void forget_targets(Top *top)
{
    targets_free(&top->targets);
    top->targets = (Targets){0};
    top->stage = KILL_NONE;
}

static bool has_selection(const View *view)
{
    for (size_t i = 0; i < view->item_count; i++)
        if (view_has_selected(view, &view->items[i]))
            return true;
    return false;
}

static bool choose_targets(Session *session, Item *item, Targets *targets, Error *error)
{
    if (item->section != SECTION_BATCHES)
        return targets_choose(session, &(Selection){.names = (char *[]){item->id}, .name_count = 1},
                              targets, error);
    History history = history_of(session);
    Entry batch;
    bool chosen =
        (unfinished_read(&history, item->id, &batch) ||
         fail(error, ERROR_IMPOSSIBLE, "Only a batch of your own can be ended from here")) &&
        targets_choose(session, &(Selection){.jobs = &batch, .job_count = 1}, targets, error);
    entry_free(&batch);
    return chosen;
}

static void ask_to_kill(Top *top)
{
    View *view = &top->view;
    Session *session = top->sampler.session;
    Text message = TEXT(view->message);
    bool present = has_selection(view);
    if (!present || top->stage != KILL_NONE) {
        text_add(&message, present ? "The last kill is still under way"
                                   : "Select a line with the arrows first");
        return;
    }
    session_forget_processes(session); /* a listed PID may have gone to another process by now */
    Error error = {.message = "It has ended"};
    if (!choose_targets(session, &view->selected, &top->targets, &error) || !top->targets.count) {
        text_add(&message, "%s", error.message);
        forget_targets(top);
        return;
    }
    top->stage = KILL_ASKING;
    text_add(&message, "End %s's %s", view->selected.user, view->selected.id);
    if (top->targets.count > 1)
        text_add(&message, " (%zu processes)", top->targets.count);
    text_add(&message, "? [y/N]  %s", view->selected.command);
}

static void answer(Top *top, int key)
{
    bool agreed = key == 'y' || key == 'Y';
    COPY(top->view.message,
         agreed ? "Sent SIGTERM; SIGKILL follows if need be" : "Nothing was ended");
    if (!agreed) {
        forget_targets(top);
        return;
    }
    termination_announce(top->sampler.session, &top->targets, DEFAULT_GRACE, NULL);
    top->termination = termination_begin(top->sampler.session, &top->targets, DEFAULT_GRACE);
    top->stage = KILL_ENDING;
}

static void follow_termination(Top *top)
{
    if (top->stage != KILL_ENDING || termination_continues(&top->termination))
        return;
    Text message = TEXT(top->view.message);
    for (size_t i = 0; i < top->targets.count && !message.length; i++)
        termination_explain(&top->termination, &top->targets.at[i], &message);
    if (!message.length)
        text_add(&message, "Ended %zu process%s", top->targets.count,
                 top->targets.count == 1 ? "" : "es");
    forget_targets(top);
}

static bool is_enter(int key)
{
    return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static void show_details(Top *top)
{
    top->view.page.log[0] = '\0';
    if (has_selection(&top->view))
        page_show_details(&top->view, top->sampler.session);
    else
        COPY(top->view.message, "Select a line with the arrows first");
}

static void type(View *view, int key)
{
    size_t length = strlen(view->filter);
    if (key == KEY_BACKSPACE || key == KEY_RUB_OUT || key == '\b') {
        while (length > 0 && ((unsigned char)view->filter[--length] & 0xc0) == 0x80)
            ;
    } else if (key >= ' ' && key <= UINT8_MAX && length + 1 < sizeof view->filter) {
        view->filter[length++] = (char)key;
    }
    view->filter[key == KEY_ESCAPE ? 0 : length] = '\0';
    view->typing = key != KEY_ESCAPE && !is_enter(key);
}

static void obey(Top *top, int key)
{
    static const struct {
        int key, steps;
    } moves[] = {{KEY_UP, -1},      {KEY_DOWN, 1},          {KEY_PPAGE, -PAGE},
                 {KEY_NPAGE, PAGE}, {KEY_HOME, -INT32_MAX}, {KEY_END, INT32_MAX}};
    View *view = &top->view;
    view->message[0] = '\0';
    for (size_t i = 0; i < LENGTH(moves); i++)
        if (key == moves[i].key)
            view_move(view, moves[i].steps);
    top->quitting |= key == 'q';
    view->typing = key == '/';
    if (key == KEY_ESCAPE)
        view->filter[0] = '\0';
    if (key == '\f')
        clearok(curscr, true);
    if (key == '?')
        page_show_help(view);
    if (is_enter(key))
        show_details(top);
    if (key == 'k')
        ask_to_kill(top);
    if (key == 's') {
        view->sort = (view->sort + 1) % SORT_COUNT;
        view_sort(view);
    }
}

static void take_keys(Top *top)
{
    for (int key; (key = getch()) != ERR;) {
        if (key == KEY_RESIZE)
            continue;
        if (top->stage == KILL_ASKING)
            answer(top, key);
        else if (top->view.page.kind != PAGE_NONE)
            top->view.page.kind = PAGE_NONE;
        else if (top->view.typing)
            type(&top->view, key);
        else
            obey(top, key);
    }
}

static bool sample(Top *top, bool answered, Error *error)
{
    Sampler *sampler = &top->sampler;
    Sample taken = sampler_step(sampler, answered, error);
    if (taken == SAMPLE_ALL)
        view_record(&top->view, sampler->session->snapshot, sampler->gpus);
    if (taken == SAMPLE_ALL || taken == SAMPLE_LEASES)
        view_update(&top->view, sampler->session, sampler->gpus);
    COPY(top->view.trouble, sampler->trouble);
    return taken != SAMPLE_FAILED;
}

/* Until the user quits, `signal` comes, or there turns out to be no driver. */
static bool watch(Top *top, int *signal, Error *error)
{
    for (bool answered = false; !top->quitting && !*signal;) {
        bool idle = !top->sampler.asked_at;
        if (!sample(top, answered, error))
            return false;
        follow_termination(top);
        /* Not for a question that was just put: its answer is a moment away. */
        if (!idle || !top->sampler.asked_at || !top->sampler.answers)
            view_draw(&top->view, &top->screen);
        struct pollfd watches[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                                   {.fd = top->screen.signals, .events = POLLIN},
                                   {.fd = sampler_socket(&top->sampler), .events = POLLIN}};
        int64_t until = top->stage == KILL_ENDING ? clock_now() + ENDING_POLL : FOREVER;
        poll(watches, LENGTH(watches), clock_milliseconds_until(smaller(until, top->sampler.due)));
        answered = watches[2].revents;
        top->quitting = watches[0].revents & (POLLHUP | POLLERR | POLLNVAL);
        *signal = watches[1].revents ? screen_take_signals(&top->screen) : 0;
        if (watches[0].revents == POLLIN)
            take_keys(top);
    }
    return true;
}

static bool parse_interval(const char *text, int64_t *interval, Error *error)
{
    return !text || (parse_time("--interval", text, interval, error) &&
                     (*interval >= SHORTEST_INTERVAL ||
                      fail(error, ERROR_USAGE, "--interval: the shortest is 0.1s; raise it")));
}

static int run(const Arguments *arguments, Session *session)
{
    Sampler sampler = {.session = session, .devices = argument(arguments, "devices")};
    Error error;
    if (!gpu_names_check("-g", sampler.devices, &error) ||
        !parse_interval(argument(arguments, "interval"), &sampler.interval, &error))
        return command_fail(arguments, &error);
    /* With no note on a slow driver: the view says so itself. */
    session_set_timeout(session, (Timeout){.limit = session->config.driver_timeout});
    Top *top = allocate(1, sizeof *top);
    top->sampler = sampler;
    int signal = 0;
    bool watched = screen_open(&top->screen, &error) && watch(top, &signal, &error);
    screen_close(&top->screen, signal);
    forget_targets(top);
    free(top->view.items);
    free(top);
    return watched ? EXIT_SUCCESS : command_fail(arguments, &error);
}

static const Option options[] = {
    {"devices", 'g', "LIST", "only these GPUs"},
    {"interval", 'd', "TIME", "between readings (1s, or more where that costs 1% of a core)"},
    {0},
};

const Command command_top = {
    .name = "top",
    .summary = "watch the GPUs, their processes, the leases and the queue",
    .usage = "[OPTIONS]",
    .description =
        "A live view, in place of 'watch nvidia-smi'. Keys: arrows select a line, Enter\n"
        "shows its details and log, k ends it after asking, ? lists all keys, q quits.",
    .examples = "gpuset top\n"
                "gpuset top -g 0-3 -d 0.5s",
    .options = options,
    .only_looks = true,
    .run = run,
};
