#include "cli/see/top/screen.h"
#include "base/files.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { ESCAPE_MILLISECONDS = 50, LINE_SIZE = 4096 };

static pid_t owner; /* of the screen; a helper that crashes must leave it alone */

static void give_back(void)
{
    if (owner == getpid() && !isendwin())
        endwin();
}

/* The signal comes again, with its default action, once this returns. */
static void on_crash(int signal)
{
    give_back();
    raise(signal);
}

static int catch_signals(void)
{
    static const int endings[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGALRM, SIGPIPE, SIGXCPU, SIGWINCH};
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < LENGTH(endings); i++)
        sigaddset(&set, endings[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    struct sigaction action = {.sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < LENGTH(crashes); i++)
        sigaction(crashes[i], &action, NULL);
    atexit(give_back);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

static void start_colours(void)
{
    static const short colours[] = {[COLOUR_RED] = COLOR_RED,
                                    [COLOUR_GREEN] = COLOR_GREEN,
                                    [COLOUR_YELLOW] = COLOR_YELLOW,
                                    [COLOUR_CYAN] = COLOR_CYAN};
    if (!wants_colour(STDOUT_FILENO) || !has_colors() || start_color() == ERR)
        return;
    short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
    for (size_t colour = COLOUR_RED; colour < LENGTH(colours); colour++)
        init_pair((short)colour, colours[colour], background);
}

bool screen_open(Screen *screen, Error *error)
{
    *screen = (Screen){.signals = -1};
    if (!isatty(STDIN_FILENO) || !is_terminal(STDOUT_FILENO))
        return fail(
            error, ERROR_USAGE,
            "top needs a terminal; use 'ssh -t', or 'gpuset ls' and 'gpuset ps' in scripts");
    screen->unicode = wants_unicode();
    screen->signals = catch_signals();
    if (screen->signals < 0)
        return fail(error, ERROR_SYSTEM, "cannot watch for signals: %s; check 'ulimit -n'",
                    strerror(errno));
    /* Terminals that are too new for this machine's database all speak xterm's language. */
    const char *types[] = {NULL, "xterm-256color", "xterm", "vt100"};
    for (size_t i = 0; i < LENGTH(types) && !screen->terminal; i++)
        screen->terminal = newterm(types[i], stdout, stdin);
    if (!screen->terminal)
        return fail(error, ERROR_SYSTEM,
                    "this machine has no terminal descriptions; install ncurses-base, or use "
                    "'watch gpuset'");
    owner = getpid();
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_MILLISECONDS);
    start_colours();
    return true;
}

void screen_close(Screen *screen, int ending)
{
    give_back();
    owner = 0;
    if (screen->terminal)
        delscreen(screen->terminal);
    close_fd(&screen->signals);
    if (!ending)
        return;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, ending);
    signal(ending, SIG_DFL);
    raise(ending);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

/* ncurses ignores SIGTSTP while it writes, so a Ctrl-Z would be lost unless it is blocked. */
void screen_update(void)
{
    sigset_t stop, before;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    wnoutrefresh(stdscr);
    sigprocmask(SIG_BLOCK, &stop, &before);
    doupdate();
    sigprocmask(SIG_SETMASK, &before, NULL);
}

int screen_take_signals(const Screen *screen)
{
    struct winsize size;
    for (struct signalfd_siginfo came; read(screen->signals, &came, sizeof came) == sizeof came;) {
        if (came.ssi_signo != SIGWINCH)
            return (int)came.ssi_signo;
        if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
            resizeterm(size.ws_row, size.ws_col);
        clearok(curscr, true);
    }
    return 0;
}

/* One '?' for each character that is not ASCII. */
static void flatten(char *text)
{
    char *to = text;
    for (; *text; text++)
        if (((unsigned char)*text & 0xc0) != 0x80)
            *to++ = (char)((unsigned char)*text < 0x80 ? *text : '?');
    *to = '\0';
}

void pen_write(Pen *pen, int width, Colour colour, const char *format, ...)
{
    char raw[LINE_SIZE], buffer[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    Text whole = TEXT(raw);
    text_add_list(&whole, format, arguments);
    va_end(arguments);
    Text text = TEXT(buffer);
    text_add_printable(&text, raw);
    if (!pen->screen->unicode)
        flatten(buffer);
    int span = (int)smaller(width ? abs(width) : text_width(buffer), COLS - pen->column);
    if (span < 0 || pen->row >= LINES)
        return;
    text_shorten(buffer, span);
    attrset((int)(pen->style | (pen->style & A_REVERSE ? 0 : COLOR_PAIR((int)colour))));
    mvaddstr(pen->row, pen->column + (width < 0 ? span - text_width(buffer) : 0), buffer);
    pen->column += span + 1;
}
