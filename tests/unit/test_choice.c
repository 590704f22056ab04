/* The choice of GPUs, against a search of every subset that is written from the rules alone. */
#include "unit.h"

#include "plan/choice.h"

static Snapshot snapshot;
static GpuState states[MAX_GPUS];

static void join(int a, int b, int direct_links, int path)
{
    snapshot.links[a][b] = snapshot.links[b][a] = (Link){(uint8_t)path, (uint8_t)direct_links};
}

static void make_machine(uint64_t *seed, int count)
{
    snapshot.gpu_count = count;
    snapshot.has_links = true;
    int rarity = 1 + pick(seed, 6), models = 1 + pick(seed, 2);
    for (int a = 0; a < count; a++) {
        snapshot.gpus[a] = (Gpu){.instance = UNKNOWN, .speed = pick(seed, models)};
        states[a] = (GpuState){.desktop = pick(seed, 5) == 0};
        for (int b = 0; b < a; b++)
            join(a, b, pick(seed, rarity) ? 0 : pick(seed, 3), pick(seed, 1 + PATH_SWITCH));
    }
}

typedef struct {
    int64_t by[6];
} Merit;

/* By the sets that a path from the lowest card can have covered, and the cards where it can then
 * stand. */
static bool has_ring(unsigned chosen)
{
    static unsigned ends[1 << 8];
    int cards[16], count = 0;
    for (int gpu = 0; gpu < snapshot.gpu_count; gpu++)
        if (chosen >> gpu & 1)
            cards[count++] = gpu;
    if (count > 8 || count < 2)
        return false;
    memset(ends, 0, sizeof ends);
    ends[1] = 1;
    bool closed = false;
    for (unsigned covered = 1; covered < 1U << count; covered += 2)
        for (int last = 0; ends[covered] && last < count; last++)
            for (int next = 0; ends[covered] >> last & 1 && next < count; next++) {
                bool linked = snapshot.links[cards[last]][cards[next]].direct_links && next != last;
                closed |= linked && next == 0 && covered == (1U << count) - 1;
                if (linked && !(covered >> next & 1))
                    ends[covered | 1U << next] |= 1U << next;
            }
    return closed;
}

static Merit merit_of(unsigned chosen, unsigned open)
{
    Merit merit = {{0}};
    for (int a = 0; a < snapshot.gpu_count; a++) {
        if (chosen >> a & 1) {
            merit.by[3] += snapshot.gpus[a].speed;
            merit.by[4] += !states[a].desktop;
        }
        for (int b = 0; b < a; b++) {
            unsigned pair = 1U << a | 1U << b;
            merit.by[0] += (chosen & pair) == pair ? snapshot.links[a][b].direct_links : 0;
            merit.by[2] += (chosen & pair) == pair ? snapshot.links[a][b].path : 0;
            merit.by[5] += (open & ~chosen & pair) == pair ? link_weight(snapshot.links[a][b]) : 0;
        }
    }
    merit.by[1] = merit.by[0] >= __builtin_popcount(chosen) - 1 && has_ring(chosen);
    return merit;
}

static bool beats(Merit a, Merit b)
{
    for (size_t i = 0; i < LENGTH(a.by); i++)
        if (a.by[i] != b.by[i])
            return a.by[i] > b.by[i];
    return false;
}

TEST(no_subset_beats_the_choice_on_up_to_16_cards)
{
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        int size = 2 + round % 15;
        make_machine(&seed, size);
        unsigned all = (1U << size) - 1,
                 open = round % 2 ? all : 1 | (unsigned)pick(&seed, 1 << size);
        int count = 1 + pick(&seed, __builtin_popcount(open));
        unsigned chosen =
            (unsigned)choose_exclusive(&snapshot, states, open, &(Lease){.count = count});
        assert_int_equal(__builtin_popcount(chosen & open), count);
        assert_int_equal(chosen & ~open, 0);
        Merit ours = merit_of(chosen, open);
        for (unsigned other = open; other; other = (other - 1) & open)
            if (__builtin_popcount(other) == count)
                assert_false(beats(merit_of(other, open), ours));
    }
}

TEST(on_64_cards_it_finds_the_whole_island)
{
    uint64_t seed = 2;
    make_machine(&seed, 64);
    for (int a = 0; a < 64; a++)
        for (int b = 0; b < a; b++)
            join(a, b, a % 8 == b % 8 ? 18 : 0, pick(&seed, 1 + PATH_SWITCH));
    GpuSet open = snapshot_all(&snapshot) & ~(GpuSet)0xdf; /* every island but 5 lacks a card */
    assert_true(choose_exclusive(&snapshot, states, open, &(Lease){.count = 8}) ==
                UINT64_C(0x2020202020202020));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_subset_beats_the_choice_on_up_to_16_cards),
        cmocka_unit_test(on_64_cards_it_finds_the_whole_island)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
