#include "fuzz.h"
#include "vendor/nvidia/mask.h"

static void check(char *text, size_t size)
{
    const Snapshot *machine = sample_machine();
    const GpuList unmasked = {3, {1, 0, 4}};
    const char *order = strlen(text) < size ? text + strlen(text) + 1 : NULL;
    MaskReading reading =
        mask_read(&(RuntimeSettings){.mask = text, .order = order}, machine, &unmasked);
    require_distinct_gpus(&reading.gpus);
    REQUIRE(reading.by_uuid || !(list_to_set(&reading.gpus) & ~list_to_set(&unmasked)));
    char buffer[1024];
    REQUIRE(!reading.why[0] == (reading.fault == MASK_WHOLE));

    /* The mask that gpuset would write for these GPUs names the same ones. */
    Text uuids = TEXT(buffer);
    text_add_uuids(&uuids, machine, &reading.gpus);
    MaskReading again = mask_read(&(RuntimeSettings){.mask = buffer}, machine, &unmasked);
    REQUIRE(again.gpus.count == reading.gpus.count);
    REQUIRE(memcmp(again.gpus.at, reading.gpus.at, (size_t)again.gpus.count) == 0);
}
