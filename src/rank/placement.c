#include "rank/placement.h"

#include "acquire/grant_from_record.h"
#include "acquire/inherited.h"
#include "job/bind.h"
#include "plan/names.h"
#include "rank/rank_lease.h"
#include "rank/seat.h"

#include <stdio.h>

bool rank_find_launcher(Rank *self, Error *error)
{
    if (!launcher_read(&self->launcher, error))
        return false;
    acquire_limit_rank_wait(&self->request, &self->launcher, true);
    self->request.one_each = self->visibility == VISIBLE_OWN && self->map.per_rank == 1;
    self->map.rank_count = self->launcher.size;
    return self->launcher.name ||
           fail(error, ERROR_USAGE,
                "no launcher that gpuset knows started this; write 'mpirun -n 4 gpuset rank -- "
                "COMMAND', or use 'gpuset run' for one process");
}

/* Turns the GPUs of --map into positions among the job's. */
static bool place_list(Rank *self, const Snapshot *snapshot, const GpuList *view, Error *error)
{
    RankMap *map = &self->map;
    bool read = !self->list || rank_list_read(self->list, snapshot, view, map, error);
    if (!read && error->kind == ERROR_USAGE)
        return false;
    for (int i = 0; read && i < map->list_length; i++) {
        int position = list_find(&self->whole.gpus, map->list[i]);
        map->list[i] = (uint8_t)position;
        read = position != UNKNOWN;
    }
    return read || fail(error, ERROR_IMPOSSIBLE,
                        "--map %.200s goes beyond this job's GPU%s %s; name those, or count them "
                        "from %s0",
                        self->list, plural(self->whole.gpus.count), self->whole.labels,
                        snapshot->terms->runtime_prefix);
}

static bool was_split(const Rank *self, const Inherited *inherited)
{
    const Launcher *launcher = &self->launcher;
    int each = self->map.per_rank;
    if (launcher->splits_gpus) /* with --gpu-bind=none or closest, it sees others' GPUs too */
        return inherited->view.count <= larger(launcher->gpus_per_rank, each);
    /* It sees just its share, of a lease with enough for all or of a grant that it cannot count. */
    return inherited->view.count == each &&
           (launcher->size == UNKNOWN ||
            (inherited->leased > each && inherited->leased >= each * launcher->size));
}

static bool use_inherited(Session *session, Rank *self, Error *error)
{
    Inherited inherited;
    if (!inherited_from_record(session, &self->request, &inherited) &&
        !inherited_from_driver(session, &self->request, &inherited, error))
        return false;
    driver_close(&session->driver);
    self->whole = inherited.grant;
    self->keeps_mask = was_split(self, &inherited) && session->environment.runtime.mask &&
                       !self->list && inherited.grant.gpus.count == inherited.view.count;
    /* Which of the node's ranks were given the same part of its GPUs, no variable tells. */
    if (self->launcher.splits_gpus && !self->keeps_mask && !self->list &&
        inherited.view.count < self->launcher.gpus_on_node) {
        self->launcher.rank = seat_take(&self->launcher, self->whole.uuids);
        self->map.rank_count = UNKNOWN;
    }
    return place_list(self, session->snapshot, &inherited.view, error);
}

/* With no GPUs named, those of --map are the request. */
static bool request_listed(Rank *self, Error *error)
{
    Text devices = TEXT(self->listed);
    GpuName name;
    Error ignored;
    for (const char *rest = self->list; rest && gpu_name_next("", &rest, &name, &ignored);)
        if (!text_has_word(self->listed, name.text))
            text_add(&devices, "%s%s", devices.length ? "," : "", name.text);
    self->request.devices = self->listed;
    return text_check_whole(&devices, "the list of GPUs in --map", error);
}

static bool take_own(Session *session, Rank *self, Error *error)
{
    if (self->list && !self->request.devices && !self->request.count &&
        !gpu_names_use_runtime(self->list) && !request_listed(self, error))
        return false;
    RankRequest asked = {&self->launcher, self->request, self->observer, self->options,
                         self->map.per_rank};
    bool granted = rank_lease(session, &asked, &self->whole, error);
    return granted && place_list(self, session->snapshot, &self->whole.gpus, error);
}

static bool check_map(const Session *session, Rank *self, Error *error)
{
    const GpuList *gpus = &self->whole.gpus;
    RankMap *map = &self->map;
    map->gpu_count = gpus->count;
    if (map->per_rank > gpus->count)
        return fail(error, ERROR_IMPOSSIBLE,
                    "--per-rank %d: this rank can have only GPU%s %s; ask for more", map->per_rank,
                    plural(gpus->count), self->whole.labels);
    if (self->keeps_mask) {
        *map = (RankMap){.per_rank = gpus->count, .gpu_count = gpus->count, .rank_count = UNKNOWN};
        return true;
    }
    if (map->kind == MAP_CLOSEST)
        map->near = gpus_near_caller(session->snapshot, gpus);
    GpuSet crowded = ranks_crowd(map, self->launcher.rank), refusing = 0;
    FOR_EACH_GPU (position, crowded)
        if (session->snapshot->gpus[gpus->at[position]].mode == MODE_EXCLUSIVE_PROCESS)
            refusing |= gpu_bit(gpus->at[position]);
    return !refusing || ranks_may_crowd(session) ||
           fail_crowded(session->snapshot, &self->request, refusing, error);
}

static void fill_place(const Session *session, const Rank *self, RankPlace *place)
{
    GpuList own = rank_own(&self->map, self->launcher.rank);
    GpuList visible = rank_visible(&self->map, &own, self->visibility);
    grant_select(&place->owned, &self->whole, &own);
    grant_select(&place->seen, &self->whole, &visible);
    place->seen.file = self->whole.file;
    snprintf(place->device, sizeof place->device, "%d", list_find(&visible, own.at[0]));
    place->variables = (Variables){0};
    variables_set(&place->variables, "GPUSET_DEVICE", place->device);
    /* A runtime with one order gets the same cards from the grant's mask. */
    if (self->keeps_mask && session->vendor->terms.order_variable)
        session->vendor->set_mask(&place->variables, &session->environment.runtime);
}

bool rank_place(Session *session, Rank *self, RankPlace *place, Error *error)
{
    if (!inherited_prepare(session, &self->launcher, error))
        return false;
    bool has_gpus = session->environment.scheduler || inherited_lease(session);
    if (!(has_gpus ? use_inherited : take_own)(session, self, error) ||
        !check_map(session, self, error))
        return false;
    fill_place(session, self, place);
    return true;
}
