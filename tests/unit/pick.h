/* Seeded random numbers for property tests. */
#pragma once

#include <stdint.h>

static inline int pick(uint64_t *seed, int below)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int)((*seed >> 33) % (uint64_t)below);
}
