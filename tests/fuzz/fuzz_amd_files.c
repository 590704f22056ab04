/* The kernel's files on two of AMD's GPUs. */
#include "scratch.h"
#include "vendor/amd/kernel_files.h"
#include "vendor/amd/readings.h"

#define CARD "/sys/class/drm/renderD128/device/"

static const char *const names[] = {KFD_NODES "/0/properties",
                                    KFD_NODES "/1/properties",
                                    KFD_NODES "/0/gpu_id",
                                    KFD_NODES "/0/mem_banks/0/properties",
                                    KFD_NODES "/0/io_links/0/properties",
                                    KFD_PROCESSES "/7/vram_5",
                                    KFD_PROCESSES "/7/queues/0/gpuid",
                                    CARD "mem_info_vram_total",
                                    CARD "mem_info_vram_used",
                                    CARD "gpu_busy_percent",
                                    CARD "ras/umc_err_count",
                                    CARD "ras/gpu_vram_bad_pages",
                                    CARD "product_name",
                                    CARD "revision",
                                    CARD "current_compute_partition",
                                    CARD "hwmon/hwmon0/temp1_input",
                                    "/usr/share/libdrm/amdgpu.ids",
                                    KFD_DEVICE,
                                    RENDER_FOLDER "/renderD128",
                                    RENDER_FOLDER "/renderD129",
                                    NULL};

static void check(char *text, size_t size)
{
    static Snapshot snapshot;
    static AmdState state;
    static RuntimeDevices devices;
    HangWatch watch = {0};
    Error error;
    put_parts(text, size, names);
    setenv("GPUSET_SYSROOT", scratch, 0);
    snapshot.process_count = snapshot.has_links = 0;
    state.health_read_at[0] = state.health_read_at[1] = 0;
    REQUIRE(amd_open(&state, &watch, &snapshot, &error));
    amd_read(&state, &snapshot, EVERY_GPU, ~0U);
    REQUIRE(amd_describe_devices(NULL, NULL, &devices, &error) &&
            devices.count <= snapshot.gpu_count);
    REQUIRE(snapshot.gpu_count < 2 || !same(snapshot.gpus[0].uuid, snapshot.gpus[1].uuid));
    for (const Gpu *gpu = snapshot.gpus; gpu < snapshot.gpus + snapshot.gpu_count; gpu++) {
        REQUIRE(gpu->memory_free >= UNKNOWN && gpu->memory_used <= gpu->memory_total);
        REQUIRE(gpu->utilization >= UNKNOWN && gpu->utilization <= 100);
        REQUIRE((size_t)gpu->short_name_at <= strlen(gpu->name));
    }
}
