/* What `top` shows: plain copies, so that drawing never waits for the driver or reads /proc. */
#pragma once

#include "cli/see/top/screen.h"
#include "observe/named_processes.h"
#include "plan/gpu_state.h"

enum { HISTORY = 64, FILTER_SIZE = 64 };

typedef struct {
    int8_t percent[HISTORY]; /* oldest first; UNKNOWN where there was no reading */
} History;

typedef struct {
    Gpu gpu;
    Availability state;
    const char *fault;
    History use, memory;
} CardLine;

typedef enum { SECTION_PROCESSES, SECTION_LEASES, SECTION_QUEUE, SECTION_COUNT } Section;

typedef struct {
    Section section;
    int place;              /* in the order in which it was read */
    char id[LEASE_ID_SIZE]; /* the PID or the lease's ID, as `kill` takes it */
    int64_t start;          /* of its process */
    char user[64], gpus[64], note[512], command[512];
    int64_t memory, age;
    bool alarming;
} Item;

typedef enum { SORT_GPU, SORT_MEMORY, SORT_AGE, SORT_USER, SORT_COUNT } SortKey;

typedef struct {
    char driver_version[80];
    CardLine cards[MAX_GPUS];
    int card_count;
    Item *items; /* sorted; the caller frees it */
    size_t item_count;

    SortKey sort;
    char filter[FILTER_SIZE];
    bool typing;
    Item selected; /* a copy, so that it stays the same one as the list changes; or zeros */
    int scrolled;
    char trouble[MESSAGE_SIZE]; /* of the driver or the state folder */
    char message[MESSAGE_SIZE]; /* a question, or the outcome of a kill */
} View;

/* Adds the machine's last readings to the cards' histories. */
void view_record(View *view, const Snapshot *snapshot, GpuSet gpus);

void view_update(View *view, Session *session, GpuSet gpus);

void view_sort(View *view);
bool view_shows(const View *view, const Item *item);
bool view_has_selected(const View *view, const Item *item);

/* Moves the selection by this many shown items, as far as there are any. */
void view_move(View *view, int steps);

/* draw.c */
void view_draw(View *view, const Screen *screen);
