#include "base/hash.h"

#include <time.h>
#include <unistd.h>

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
    for (const unsigned char *at = data; size-- > 0; at++)
        hash = (hash ^ *at) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text));
}

uint64_t random_bits(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t bits = (uint64_t)now.tv_sec << 30 ^ (uint64_t)now.tv_nsec ^ (uint64_t)getpid() << 40 ^
                    (uintptr_t)&now;
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    return bits ^ bits >> 31;
}
