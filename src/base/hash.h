/* Hashes and random numbers. Neither is for secrets. */
#pragma once

#include "base/base.h"

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* FNV-1a, going on from `hash`. Batch journals hold its results, so it can never change. */
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);
uint64_t hash_text(uint64_t hash, const char *text);

uint64_t random_bits(void);
