/* The values of a machine file that have several parts. */
#pragma once

#include "machine.h"

typedef struct {
    const char *what; /* the file, line and key */
    const char *value;
    SimMachine *machine;
    int card;
    Error *error;
} Setting;

typedef bool (*SettingReader)(const Setting *setting);

/* For a card's key; NULL if that has a simple value, or is unknown. */
SettingReader compound_reader(const char *key);
bool read_cuda_order(const Setting *setting);

/* Which of `words`, which end with NULL, the value is. */
bool parse_word(const char *what, const char *value, const char *const *words, int *found,
                Error *error);
