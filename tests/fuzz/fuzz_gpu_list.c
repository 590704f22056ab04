#include "fuzz.h"
#include "model/gpu_name.h"
#include "plan/names.h"

static void check(char *text, size_t size)
{
    (void)size;
    const Snapshot *machine = sample_machine();
    const GpuList runtime_view = {3, {1, 0, 4}};
    GpuList gpus = {0};
    Error error = {0};
    bool well_formed = gpu_names_check("-g", text, &error);
    REQUIRE(!(names_find(text, machine) & ~snapshot_all(machine)));
    if (!names_resolve("-g", text, machine, &runtime_view, &gpus, &error)) {
        REQUIRE(error.kind != ERROR_NONE && error.message[0]);
        return;
    }
    REQUIRE(well_formed && gpus.count > 0);
    require_distinct_gpus(&gpus);
}
