#include "observe/session.h"
#include "base/units.h"
#include "host/memory.h"
#include "host/user_config.h"
#include "model/recorded_gpus.h"
#include "observe/gpu_processes.h"
#include "observe/site.h"
#include "plan/names.h"
#include "vendor/detection.h"

#include <stdlib.h>

bool session_open(Session *session, void (*on_slow_driver)(void), Error *error)
{
    *session = (Session){.readings = calloc(1, sizeof(Snapshot)),
                         .processes = calloc(MAX_PROCESSES, sizeof(GpuProcess))};
    session->snapshot = session->readings;
    if (!session->readings || !session->processes)
        return fail_no_memory(error);
    bool sound = config_read(&session->config);
    const Vendor *vendor = vendor_of_machine(session->config.vendor);
    session->vendor = session->driver.vendor = session->readings->vendor = vendor;
    session->readings->terms = &vendor->terms;
    identity_read(&session->identity);
    session->environment = environment_read(vendor->read_settings(NULL));
    session->environment.whole_nodes = session->config.whole_nodes;
    session->driver.timeout = (Timeout){session->config.driver_timeout, on_slow_driver};
    session->store = (Store){.path = session->config.state_dir, .self = &session->identity};
    if (!sound)
        *error = session->config.mistake;
    return sound;
}

bool session_add_user_config(Session *session)
{
    return config_add_users(&session->config);
}

void session_close(Session *session)
{
    driver_close(&session->driver);
    store_close(&session->store);
    site_forget(session);
    free(session->people);
    free(session->calendar);
    session->people = NULL;
    session->calendar = NULL;
    config_free(&session->config);
    free(session->readings);
    free(session->processes);
    session->snapshot = session->readings = NULL;
    session->processes = NULL;
    free(session->own_mask);
    session->own_mask = NULL;
}

bool session_read_leases(Session *session, ScanDepth depth, Error *error)
{
    session_forget_processes(session);
    if (!store_scan(&session->store, depth, error))
        return false;
    store_locate(&session->store, session->snapshot, false);
    return true;
}

bool session_survey(Session *session, unsigned extras, Error *error)
{
    if (!session_read_driver(session, EVERY_GPU, extras, error) ||
        !session_read_leases(session, SCAN_ALL, error))
        return false;
    store_read_use(&session->store);
    session_look_closely(session);
    return true;
}

bool session_number(Session *session, GpuList *unmasked, Error *error)
{
    if (!session->numbered)
        session->numbered =
            session->vendor->number(session->snapshot, &session->environment.runtime,
                                    &session->driver.timeout, &session->runtime_order, error);
    *unmasked = session->runtime_order;
    return session->numbered;
}

/* Some machines' runtime cannot be asked for all its devices: it hangs on a card, or shows a
 * process that sees an instance nothing else. What it shows under the caller's own mask is then all
 * that can be known. */
static bool read_masked_view(Session *session, MaskReading *reading)
{
    const Snapshot *snapshot = session->snapshot;
    const RuntimeSettings *settings = &session->environment.runtime;
    if (!settings->mask || !session->vendor->mask_needs_numbering(settings) ||
        !(snapshot_hung(snapshot) ||
          (snapshot_instances(snapshot) && !snapshot->combines_instances)))
        return false;
    RuntimeDevices *devices = session->has_masked_view ? NULL : malloc(sizeof *devices);
    Error ignored; /* the usual way then says what is wrong */
    if (devices &&
        session->vendor->ask_runtime(&session->driver.timeout,
                                     &(RuntimeQuestion){settings->mask, settings->order, false},
                                     devices, &ignored)) {
        session->masked_view.count = 0;
        for (int i = 0;
             i < devices->count && runtime_device_gpu(&devices->devices[i], snapshot) != UNKNOWN;
             i++)
            list_add(&session->masked_view, runtime_device_gpu(&devices->devices[i], snapshot));
        session->has_masked_view = session->masked_view.count > 0;
    }
    free(devices);
    *reading = (MaskReading){.gpus = session->masked_view};
    return session->has_masked_view;
}

bool session_read_mask(Session *session, bool whole_view, MaskReading *reading, Error *error)
{
    const Vendor *vendor = session->vendor;
    const RuntimeSettings *settings = &session->environment.runtime;
    GpuList unmasked = {0};
    if (!session->numbered && read_masked_view(session, reading))
        return true;
    if ((settings->mask || whole_view) && vendor->mask_needs_numbering(settings) &&
        !session_number(session, &unmasked, error)) {
        error_rephrase(error, "cannot tell how %s numbers these GPUs: %s", vendor->terms.runtime,
                       error->message);
        return false;
    }
    *reading = vendor->read_mask(settings, session->snapshot, &unmasked);
    return true;
}

bool session_find_gpus(Session *session, const char *what, const char *list, GpuList *gpus,
                       Error *error)
{
    MaskReading reading = {0};
    *gpus = list_from_set(snapshot_all(session->snapshot));
    return !list ||
           ((!gpu_names_use_runtime(list) || session_read_mask(session, true, &reading, error)) &&
            names_resolve(what, list, session->snapshot, &reading.gpus, gpus, error));
}

void session_look_closely(Session *session)
{
    if (session->identified != IDENTIFIED_CLOSELY)
        gpu_processes_identify(session, true, session->processes);
    session->identified = IDENTIFIED_CLOSELY;
}

void session_forget_processes(Session *session)
{
    session->identified = IDENTIFIED_NOT;
    session->calendar_is_current = false;
}

static int64_t read_host_memory_for_turns(const Store *store)
{
    HostMemory host;
    for (size_t i = 0; i < store->live_count; i++)
        if (store->live[i]->parking.turns)
            return host_memory_read(&host) ? host.available : UNKNOWN;
    return UNKNOWN;
}

PlanInput session_input(Session *session)
{
    if (session->identified == IDENTIFIED_NOT) {
        gpu_processes_identify(session, false, session->processes);
        session->identified = IDENTIFIED_QUICKLY;
    }
    PlanInput input = {.snapshot = session->snapshot,
                       .processes = session->processes,
                       .process_count = session->snapshot->process_count,
                       .leases = session->store.live,
                       .lease_count = session->store.live_count,
                       .now = clock_now(),
                       .excluded = names_find(session->config.exclude, session->snapshot),
                       .patience = session->config.patience,
                       .idle_memory = session->config.idle_memory};
    input.host_memory = read_host_memory_for_turns(&session->store);
    calendar_fill_in(session, &input);
    people_fill_in(session, &input);
    return input;
}

void session_use_records(Session *session, const Lease *const *leases, size_t count)
{
    snapshot_from_records(session->readings, leases, count);
    session->inventory = 0;
    session->calendar_is_current = false;
    store_locate(&session->store, session->snapshot, true);
}

bool session_set_environment(Session *session, const Environment *environment, Error *error)
{
    char *mask = environment->runtime.mask ? strdup(environment->runtime.mask) : NULL;
    if (environment->runtime.mask && !mask)
        return fail_no_memory(error);
    session->environment = *environment;
    session->environment.whole_nodes = session->config.whole_nodes;
    free(session->own_mask);
    session->environment.runtime.mask = session->own_mask = mask;
    session->numbered = session->has_masked_view = false;
    return true;
}

void session_number_as_scheduler(Session *session)
{
    Environment *environment = &session->environment;
    if (environment->scheduler && same(environment->scheduler, "Slurm") &&
        !environment->runtime.order)
        environment->runtime.order = session->vendor->terms.bus_order;
}

void session_set_numbering(Session *session, const GpuList *unmasked)
{
    session->runtime_order = *unmasked;
    session->numbered = true;
}

void session_set_timeout(Session *session, Timeout timeout)
{
    session->driver.timeout = timeout;
}

void session_set_awaited(Session *session, bool is_awaited)
{
    session->store.is_awaited = is_awaited;
}

bool session_hides_processes(Session *session)
{
    if (session->hidepid == HIDEPID_UNREAD)
        session->hidepid = proc_has_hidepid() ? HIDEPID_ON : HIDEPID_OFF;
    return session->hidepid == HIDEPID_ON;
}

void session_disown_driver(Session *session)
{
    session->driver.helper = (Helper){0};
}
