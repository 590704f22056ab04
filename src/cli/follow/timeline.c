#include "cli/follow/timeline.h"
#include "base/dates.h"
#include "base/units.h"
#include "cli/output.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_WIDTH = 240, MARGIN = 6, LETTERS = 26, AXIS_STEP = 14 };

typedef struct {
    uid_t uid;
    UseSum sum;
} Square;

typedef struct {
    char gpu[24];
    Square squares[MOST_WIDTH];
} Row;

typedef struct {
    Row rows[MAX_GPUS];
    size_t row_count;
    uid_t users[LETTERS]; /* by letter, or NO_USER */
    bool has_others;
} Timeline;

/* Each square goes to whoever held the card for the longest in it. */
static void add_sum(void *context, uid_t uid, const char *gpu, size_t period, const UseSum *sum)
{
    Timeline *timeline = context;
    Row *row = timeline->rows;
    while (row < timeline->rows + timeline->row_count && !same(row->gpu, gpu))
        row++;
    if (row == timeline->rows + MAX_GPUS || !sum->held)
        return;
    timeline->row_count += row == timeline->rows + timeline->row_count;
    COPY(row->gpu, gpu);
    if (sum->held > row->squares[period].sum.held)
        row->squares[period] = (Square){uid, *sum};
}

/* The user's initial, if that is still free. */
static int letter_of(Timeline *timeline, uid_t uid)
{
    for (int letter = 0; letter < LETTERS; letter++)
        if (timeline->users[letter] == uid)
            return 'a' + letter;
    char buffer[8];
    Text name = TEXT(buffer);
    text_add_user(&name, uid);
    int first = buffer[0] >= 'a' && buffer[0] <= 'z' ? buffer[0] - 'a' : 0;
    for (int i = 0; i < LETTERS; i++)
        if (timeline->users[(first + i) % LETTERS] == NO_USER) {
            timeline->users[(first + i) % LETTERS] = uid;
            return 'a' + (first + i) % LETTERS;
        }
    timeline->has_others = true;
    return '+';
}

static void print_row(Timeline *timeline, const Row *row, int width)
{
    static const int colours[] = {36, 32, 33, 35, 34, 31};
    bool coloured = wants_colour(STDOUT_FILENO);
    printf("%*s  ", MARGIN - 2, row->gpu);
    for (const Square *square = row->squares; square < row->squares + width; square++) {
        int letter = square->sum.held ? letter_of(timeline, square->uid) : '.';
        int shown = 2 * square->sum.worked >= square->sum.held ? toupper(letter) : letter;
        if (coloured && letter != '.')
            printf("\033[%dm%c\033[0m", colours[(size_t)letter % LENGTH(colours)], shown);
        else
            putchar(shown);
    }
    putchar('\n');
}

static void print_axis(const int64_t *bounds, int width)
{
    int64_t span = (bounds[width] - bounds[0]) * MILLISECOND;
    printf("%*s  ", MARGIN - 2, "GPU");
    for (int column = 0; column + AXIS_STEP <= width + 1; column += AXIS_STEP) {
        char buffer[32];
        Text moment = TEXT(buffer);
        text_add_moment(&moment,
                        span > 10 * DAY ? "%Y-%m-%d"
                        : span > HOUR   ? "%a %H:%M"
                                        : "%H:%M:%S",
                        bounds[column]);
        printf("|%-*s", column + 2 * AXIS_STEP <= width + 1 ? AXIS_STEP - 1 : 0, buffer);
    }
    putchar('\n');
}

static void print_legend(const Timeline *timeline, int64_t step)
{
    char buffer[2048];
    Text legend = TEXT(buffer);
    for (int letter = 0; letter < LETTERS; letter++)
        if (timeline->users[letter] != NO_USER) {
            text_separate(&legend, "  ");
            text_add(&legend, "%c ", 'a' + letter);
            text_add_user(&legend, timeline->users[letter]);
        }
    text_add(&legend, "%s", timeline->has_others ? "  + others" : "");
    putchar('\n');
    print_text(buffer);
    legend = TEXT(buffer);
    text_add_time(&legend, step * MILLISECOND);
    printf("\nEach column is %s. A capital worked for at least half of the time that it held.\n",
           buffer);
}

static int by_gpu(const void *a, const void *b)
{
    return strverscmp(((const Row *)a)->gpu, ((const Row *)b)->gpu);
}

bool timeline_print(const Store *store, UsageQuery query, int64_t since, int64_t until,
                    Error *error)
{
    int width = (int)smaller(larger(terminal_width(STDOUT_FILENO) - MARGIN, AXIS_STEP), MOST_WIDTH);
    int64_t bounds[MOST_WIDTH + 1] = {0};
    for (int i = 0; i <= width; i++)
        bounds[i] = since + (until - since) * i / width;
    Timeline *timeline = allocate(1, sizeof *timeline);
    for (int letter = 0; letter < LETTERS; letter++)
        timeline->users[letter] = NO_USER;
    query.bounds = bounds;
    query.period_count = (size_t)width;
    query.on_sum = add_sum;
    query.context = timeline;
    bool read = usage_read(store, &query, error);
    qsort(timeline->rows, timeline->row_count, sizeof(Row), by_gpu);
    if (read && timeline->row_count) {
        print_axis(bounds, width);
        for (size_t i = 0; i < timeline->row_count; i++)
            print_row(timeline, &timeline->rows[i], width);
        print_legend(timeline, (until - since) / width);
    } else if (read) {
        puts("No GPU was leased in that time.");
    }
    free(timeline);
    return read;
}
