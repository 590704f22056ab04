#include "acquire/grant_from_record.h"
#include "acquire/inherited.h"
#include "cli/take/job.h"
#include "job/bind.h"
#include "model/gpu_name.h"
#include "plan/names.h"
#include "plan/ranks.h"
#include "rank/rank_lease.h"

#include <stdlib.h>

typedef struct {
    Launcher launcher;
    Request request;
    RankMap map;
    const char *list; /* of --map */
    Visibility visibility;
    Grant whole;     /* the GPUs of this node's ranks */
    bool keeps_mask; /* they are this rank's alone */
} Rank;

static int find_word(const char *word, const char *const words[3])
{
    for (int i = 0; i < 3; i++)
        if (!word || same(word, words[i]))
            return i;
    return UNKNOWN;
}

static bool parse_mapping(const Arguments *arguments, Rank *self, Error *error)
{
    const char *map = argument(arguments, "map"), *visible = argument(arguments, "visible"),
               *per_rank = argument(arguments, "per-rank");
    int kind = find_word(map, (const char *[]){"block", "cyclic", "closest"});
    int visibility = find_word(visible, (const char *[]){"own", "first", "all"});
    self->map = (RankMap){.kind = kind == UNKNOWN ? MAP_LIST : (MapKind)kind, .per_rank = 1};
    self->list = kind == UNKNOWN ? map : NULL;
    if (!gpu_names_check("--map", self->list, error))
        return fail(error, ERROR_USAGE,
                    "--map: '%.80s' is not a map; write block, cyclic, closest, or each rank's "
                    "GPU, like 0,0,2,3",
                    map);
    if (visibility == UNKNOWN)
        return fail(error, ERROR_USAGE,
                    "--visible: '%.80s' is not a choice; write own, first or all", visible);
    self->visibility = (Visibility)visibility;
    return !per_rank ||
           parse_count("--per-rank", per_rank, 1, MAX_GPUS, &self->map.per_rank, error);
}

static bool prepare(const Arguments *arguments, Rank *self, Error *error)
{
    if (!request_parse(&arguments->request, &self->request, error) ||
        !parse_mapping(arguments, self, error) || !launcher_read(&self->launcher, error))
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
                        "from cuda:0",
                        self->list, plural(self->whole.gpus.count), self->whole.labels);
}

static bool was_split(const Rank *self, const Inherited *inherited)
{
    const Launcher *launcher = &self->launcher;
    int each = self->map.per_rank;
    if (launcher->splits_gpus)
        return true;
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
    return place_list(self, session->snapshot, &inherited.view, error);
}

/* With no GPUs named, those of --map are the request. */
static void request_listed(Rank *self, char *buffer, size_t size)
{
    Text devices = text_over(buffer, size);
    GpuName name;
    Error ignored;
    for (const char *rest = self->list; rest && gpu_name_next("", &rest, &name, &ignored);)
        if (!text_has_word(buffer, name.text))
            text_add(&devices, "%s%s", devices.length ? "," : "", name.text);
    self->request.devices = buffer;
}

static bool take_own(const Arguments *arguments, Session *session, Rank *self, Error *error)
{
    static char devices[GPU_LIST_SIZE];
    if (self->list && !self->request.devices && !self->request.count &&
        !gpu_names_use_runtime(self->list))
        request_listed(self, devices, sizeof devices);
    char buffer[EXCLUDE_SIZE + GPU_LIST_SIZE];
    Text options = TEXT(buffer);
    request_print(&options, &arguments->request);
    if (!text_check_whole(&options, "the request", error))
        return false;
    RankRequest asked = {&self->launcher, self->request, wait_observer(arguments), buffer,
                         self->map.per_rank};
    bool granted = rank_lease(session, &asked, &self->whole, error);
    live_line_clear();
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
           fail_crowded(session->snapshot, refusing, error);
}

static int launch(const Arguments *arguments, const Session *session, Rank *self)
{
    GpuList own = rank_own(&self->map, self->launcher.rank);
    GpuList visible = rank_visible(&self->map, &own, self->visibility);
    Grant owned, seen;
    grant_select(&owned, &self->whole, &own);
    grant_select(&seen, &self->whole, &visible);
    char device[16];
    snprintf(device, sizeof device, "%d", list_find(&visible, own.at[0]));
    Variables variables = grant_variables(&seen, session->vendor);
    variables_set(&variables, "GPUSET_DEVICE", device);
    if (self->keeps_mask)
        session->vendor->set_mask(&variables, &session->environment.runtime);
    if (!seen.id[0])
        variables_set(&variables, "GPUSET_LEASE", NULL);
    if (!argument(arguments, "quiet"))
        print_message("local rank %d %s GPU%s %s as device %s%s", self->launcher.rank,
                      self->request.dry_run ? "would have" : "has", plural(own.count), owned.labels,
                      device, own.count > 1 ? " and on" : "");
    if (self->request.dry_run) {
        job_print_variables(&variables);
        return EXIT_SUCCESS;
    }
    job_bind(arguments, session->snapshot, &owned.gpus);
    return job_exec(arguments->words, &variables, &self->whole.file);
}

static int run(const Arguments *arguments, Session *session)
{
    Rank self = {0};
    Error error;
    if (!prepare(arguments, &self, &error))
        return command_fail(arguments, &error);
    char description[JOB_COMMAND_SIZE];
    int status = job_check(arguments, description);
    if (status)
        return status;
    self.request.command = description;
    if (!inherited_prepare(session, &self.launcher, &error))
        return command_fail(arguments, &error);
    bool has_inherited = session->environment.scheduler || inherited_lease(session);
    if (!(has_inherited ? use_inherited(session, &self, &error)
                        : take_own(arguments, session, &self, &error)) ||
        !check_map(session, &self, &error))
        return command_fail(arguments, &error);
    return launch(arguments, session, &self);
}

static const Option options[] = {
    {"map", 0, "MAP", "block (the default), cyclic, closest, or each rank's GPU: 0,0,2,3"},
    {"per-rank", 0, "K", "K GPUs for each rank"},
    {"visible", 0, "WHICH", "own (the default); first: all, its own first; all: one list for all"},
    OPTION_BIND,
    {0},
};

const Command command_rank = {
    .name = "rank",
    .summary = "give each MPI rank its GPU",
    .usage = "[REQUEST] [OPTIONS] [--] COMMAND...",
    .description =
        "Goes between mpirun, srun or torchrun and the program. Inside a lease or a\n"
        "scheduler's job it maps the ranks onto those GPUs. Otherwise the ranks on each\n"
        "node share one lease: by default the free GPUs, up to one a rank. It waits only\n"
        "with --wait. Exits as 'gpuset run' does.",
    .examples = "mpirun -n 4 gpuset rank -- pmemd.cuda.MPI -O\n"
                "mpirun -n 16 gpuset rank -g 1 -- cp2k.popt in.inp\n"
                "gpuset run -n 2 --mps -- mpirun -n 16 gpuset rank --bind -- ./solver",
    .options = options,
    .takes_request = true,
    .words = WORDS_COMMAND,
    .launches = true,
    .run = run,
};
