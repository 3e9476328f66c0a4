#include "pipeline/volume.h"

#include <stdatomic.h>

#include "backend/volume.h"
#include "core/threads.h"
#include "pipeline/stream.h"

/* Sums that take more than this, on all threads together, are no longer found in the cache. */
enum { CACHED_BYTES = 8 << 20 };

/* The result is cut into slabs of `rows` by `planes`. Each makes the sums of its halo again. */
typedef struct {
    int rows, planes, threads;
    size_t bytes; /* of all threads */
} Cut;

typedef struct {
    const VolumeRun *run;
    const Program *program;
    Cut cut;
    atomic_llong finished_rows;
    pthread_mutex_t lock; /* guards the report */
} Work;

static const Plan *plan_of(const VolumeRun *run) {
    return run->runner->programs->plan;
}

static bool reads_in_place(const VolumeRun *run) {
    return strides_are_rows(&run->batch.in.strides, &run->batch.in.format);
}

static Sink sink_of_plane(const VolumeRun *run, int z) {
    const Placement *side = &run->batch.out;
    const Source target = source_at_strides(
        &side->format, run->out + (z - run->planes.first) * side->strides.image, &side->strides);
    return (Sink){plan_of(run)->out,       side->format,
                  plan_mark(plan_of(run)), .set = run->job->backend.instruction_set,
                  .memory = target.whole,  .strides = target.strides};
}

static bool writes_in_place(const VolumeRun *run) {
    const Sink sink = sink_of_plane(run, run->planes.first);
    return sink_is_direct(&sink) && run->batch.out.strides.image > 0;
}

static int64_t slab_count(const VolumeRun *run, Cut cut) {
    return (int64_t)CEIL_DIV(plan_of(run)->out.height, cut.rows) * CEIL_DIV(run->planes.count, cut.planes);
}

/* Fills in the cut's bytes, and returns its time as a multiple of the least possible on one thread. */
static double judge(const VolumeRun *run, const ProgramInfo *host, Cut *cut) {
    const Plan *plan = plan_of(run);
    const Planes middle = {.first = run->planes.first + (run->planes.count - cut->planes) / 2,
                           .count = cut->planes};
    const int planes = plan_input_planes(plan, 0, middle).count, height = plan->out.height,
              halo = MAX(plan_halo_rows(plan), host->efficient_band_rows / 2);
    const size_t row = volume_row_bytes(plan) + (reads_in_place(run) ? 0 : row_bytes(&plan->in)) +
                       (writes_in_place(run) ? 0 : row_bytes(&plan->out)),
                 rows = (size_t)MIN(cut->rows +
                                        (plan->count > 1 || !reads_in_place(run) ? plan_halo_rows(plan) : 0),
                                    plan->in.height);
    const int64_t slabs = slab_count(run, *cut);
    cut->threads = (int)MIN(cut->threads, slabs);
    cut->bytes = size_product(size_sum(size_product(row * rows, (size_t)planes),
                                       host->scratch_bytes + workspace_bytes(plan, cut->rows)),
                              (size_t)cut->threads);
    /* Of a row in the halo, only the pass across is done again. */
    const double work = (cut->rows + (cut->rows < height ? halo / 3.0 : 0)) *
                        (cut->planes + (planes - cut->planes) * 2 / 3.0);
    const int64_t rounds = CEIL_DIV(slabs, cut->threads);
    const size_t slab_bytes = cut->bytes - host->scratch_bytes * (size_t)cut->threads;
    const bool is_lavish = run->modest_memory && slab_bytes > run->modest_memory;
    return (double)rounds * work * (1 + 3 * is_lavish + MAX(log2((double)cut->bytes / CACHED_BYTES), 0) / 16);
}

/* Tries halves, quarters and so on of both sides. If no cut fits the memory, the error names the least need.
 */
static bool cut_for_cpu(const VolumeRun *run, const ProgramInfo *host, Cut *best, Error *error) {
    double least = INFINITY;
    Cut cut = {0};
    for (int threads = run->runner->threads; !isfinite(least) && threads > 0; threads /= 2) {
        for (int rows = plan_of(run)->out.height; rows > 0; rows = rows > 1 ? CEIL_DIV(rows, 2) : 0) {
            for (int planes = run->planes.count; planes > 0; planes = planes > 1 ? CEIL_DIV(planes, 2) : 0) {
                cut = (Cut){rows, planes, .threads = threads};
                const double time = judge(run, host, &cut);
                if (time < least && cut.bytes <= run->memory) {
                    least = time;
                    *best = cut;
                }
            }
        }
    }
    return isfinite(least) || memory_check(cut.bytes, run->memory, error);
}

static bool reserve_on_host(Workspace *workspace, Slot slot, const ImageFormat *format, Slab *slab,
                            Error *error) {
    slab->rows.stride = row_bytes(format);
    slab->planes.stride = (ptrdiff_t)(slab->rows.stride * (size_t)slab->rows.count);
    const bool reserved =
        buffer_reserve(&workspace->slots[slot],
                       size_product((size_t)slab->planes.stride, (size_t)slab->planes.count), error);
    slab->rows.data = workspace->slots[slot].data;
    return reserved;
}

static bool fetch(const VolumeRun *run, Workspace *workspace, Slab *in, Error *error) {
    const Placement *side = &run->batch.in;
    if (reads_in_place(run)) {
        in->rows =
            source_at_strides(&side->format, run->in + in->planes.first * side->strides.image, &side->strides)
                .whole;
        in->planes.stride = side->strides.image;
        return true;
    }
    bool done = reserve_on_host(workspace, SLOT_IN, &side->format, in, error);
    for (int z = in->planes.first; done && z < in->planes.first + in->planes.count; z++) {
        Source source = source_at_strides(&side->format, run->in + z * side->strides.image, &side->strides);
        const Rows rows = slab_plane(in, z);
        done = source_read(&source, &rows, error);
    }
    return done;
}

static bool filter_slab(const VolumeRun *run, const Program *program, Workspace *workspace, Slab out,
                        BandTimes *times, Error *error) {
    const Plan *plan = plan_of(run);
    const bool is_direct = writes_in_place(run);
    Slab in = {plan_input_rows(plan, 0, out.rows), plan_input_planes(plan, 0, out.planes)};
    if (is_direct) {
        const Sink sink = sink_of_plane(run, out.planes.first);
        out.rows = rows_part(&sink.memory, out.rows.first, out.rows.count);
        out.planes.stride = run->batch.out.strides.image;
    }
    bool done = fetch(run, workspace, &in, error) &&
                (is_direct || reserve_on_host(workspace, SLOT_OUT, &plan->out, &out, error)) &&
                program->engine->run_band(program, workspace,
                                          &(Band){in.rows, out.rows, .is_untimed = run->runner->is_untimed,
                                                  .in_planes = in.planes, .out_planes = out.planes},
                                          times, error);
    for (int z = out.planes.first; done && !is_direct && z < out.planes.first + out.planes.count; z++) {
        Sink sink = sink_of_plane(run, z);
        Rows rows = slab_plane(&out, z);
        const Strides *strides = &run->batch.out.strides;
        sink.strides = sink_is_direct(&sink) ? strides : sink.strides; /* rows whose planes run backwards */
        done = sink_encode(&sink, workspace, &rows, error);
    }
    return done;
}

static bool take_slabs(void *context, Items *items, Error *error) {
    Work *work = context;
    const VolumeRun *run = work->run;
    const Cut cut = work->cut;
    const int height = plan_of(run)->out.height, bands = CEIL_DIV(height, cut.rows);
    BandTimes times = {0};
    Workspace *workspace = job_take_workspace(run->job, error);
    bool done = workspace != NULL;
    for (int64_t i; done && (i = next_item(items)) >= 0;) {
        const int y = (int)(i % bands) * cut.rows, z = (int)(i / bands) * cut.planes;
        const Slab out = {{.first = y, .count = MIN(cut.rows, height - y)},
                          {.first = run->planes.first + z, .count = MIN(cut.planes, run->planes.count - z)}};
        done = (!run->job->tool.should_stop || !run->job->tool.should_stop() || FAIL(error, "interrupted")) &&
               filter_slab(run, work->program, workspace, out, &times, error);
        const int64_t own = (int64_t)out.rows.count * out.planes.count,
                      rows = atomic_fetch_add(&work->finished_rows, own) + own;
        job_progress(run->job, run->unit, run->planes_before + rows / height, run->planes_in_all);
    }
    if (workspace) {
        if (!run->keeps_buffers && cut.bytes > job_memory(run->job) / KEPT_PART) {
            workspace_free(workspace);
        }
        job_return_workspace(run->job, workspace);
    }
    times.filter /= cut.threads;
    pthread_mutex_lock(&work->lock);
    report_add_band_times(run->report, &times);
    pthread_mutex_unlock(&work->lock);
    return done;
}

/* A GPU takes whole planes. If it fails, the CPU starts again with a cut of its own. */
bool run_volume(const VolumeRun *run, Error *error) {
    for (const Program *program; (program = runner_program(run->runner, error));) {
        const Plan *plan = program->plan;
        Work work = {run,
                     program,
                     {plan->out.height, volume_gpu_planes(plan), .threads = 1},
                     .lock = PTHREAD_MUTEX_INITIALIZER};
        if (!program->engine->on_gpu && !cut_for_cpu(run, &program->info, &work.cut, error)) {
            break;
        }
        run->report->threads = MAX(run->report->threads, work.cut.threads);
        const bool done = share_items(work.cut.threads, slab_count(run, work.cut), take_slabs, &work, error);
        pthread_mutex_destroy(&work.lock);
        if (done || !program->engine->on_gpu || !runner_fall_back(run->runner, error)) {
            return done;
        }
    }
    return false;
}
