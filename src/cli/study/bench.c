/* imgconv bench: filter time against image, block, blur and kernel size, on every back end. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/study/document.h"
#include "cli/study/plot.h"
#include "cli/study/results.h"
#include "core/machine.h"
#include "core/parse.h"

enum { MOST_POINTS = PLOT_MOST_POINTS, MAX_BLUR_RADIUS = 4096, MIN_BLOCK = 4, MAX_BLOCK = 32 };

/* The values of one sweep. The image sweep has `sizes`, and the others `values`. */
typedef struct {
    int count;
    int values[MOST_POINTS];
    Size sizes[MOST_POINTS];
} Points;

typedef struct {
    bool sweeps[SWEEPS], backends[PLOT_MOST_SERIES];
    Points points[SWEEPS];
    Workload base; /* a width or channel count of 0 stands for the sweep's own default */
    Conditions conditions;
    const char *csv, *json, *plots;
} Call;

/* ---- Options ---- */

/* An option without limits for its values takes sizes. */
static bool add_point(const CommandOption *option, const char *value, Error *error) {
    Points *points = option->target;
    if (points->count == MOST_POINTS) {
        return FAIL_CALL(error, "--%s takes at most %d values", option->name, MOST_POINTS);
    }
    const int at = points->count++;
    return option->high
               ? parse_int(option->name, value, option->low, option->high, &points->values[at], error)
               : parse_size(option->name, value, MAX_SIDE, &points->sizes[at].width,
                            &points->sizes[at].height, error);
}

static const char *backend_name(int index) {
    return index < PLOT_MOST_SERIES ? tool_backend(index).name : NULL;
}

static bool add_sweep(const CommandOption *option, const char *value, Error *error) {
    int index;
    return parse_choice(option->name, value, sweep_name, &index, error) &&
           (((bool *)option->target)[index] = true);
}

static bool add_backend(const CommandOption *option, const char *value, Error *error) {
    int index;
    return parse_choice(option->name, value, backend_name, &index, error) &&
           (((bool *)option->target)[index] = true);
}

static bool set_name(const CommandOption *option, const char *value, Error *error) {
    return value[0] ? set_text(option, value, error) : FAIL_CALL(error, "--%s needs a name", option->name);
}

static void fill_defaults(Call *call) {
    static const Points usual[SWEEPS] = {
        {.count = 10,
         .sizes = {{800, 600},
                   {1600, 1200},
                   {2400, 1800},
                   {3200, 2400},
                   {4000, 3000},
                   {4800, 3600},
                   {5600, 4200},
                   {6400, 4800},
                   {7200, 5400},
                   {8000, 6000}}},
        {.count = 4, .values = {4, 8, 16, 32}},
        {.count = 8, .values = {1, 2, 3, 5, 8, 12, 18, 25}},
        {.count = 7, .values = {3, 5, 7, 11, 15, 21, 31}},
        {.count = 3, .values = {3, 13, 64}},
    };
    const bool any_sweep = memchr(call->sweeps, true, sizeof call->sweeps),
               any_backend = memchr(call->backends, true, sizeof call->backends);
    for (int i = 0; !any_backend && backend_name(i); i++) {
        call->backends[i] = tool_backend(i).is_rival;
    }
    call->points[SWEEP_DILATED] = call->points[SWEEP_KERNEL];
    for (Sweep sweep = 0; sweep < SWEEPS; sweep++) {
        call->sweeps[sweep] = any_sweep ? call->sweeps[sweep] : sweep != SWEEP_DILATED;
        call->points[sweep] = call->points[sweep].count ? call->points[sweep] : usual[sweep];
    }
}

static bool is_standard_output(const char *path) {
    return path && strcmp(path, "-") == 0;
}

static bool check_outputs(const Call *call, Error *error) {
    if (call->csv && call->json && strcmp(call->csv, call->json) == 0) {
        return FAIL_CALL(error, "--csv and --json cannot both write to %s", call->csv);
    }
    if (call->plots && mkdir(call->plots, 0777) != 0 && errno != EEXIST) {
        return FAIL(error, "%s: cannot make the folder: %s", call->plots, strerror(errno));
    }
    char *inside = call->plots ? format_text(error, "%s/", call->plots) : NULL;
    const bool usable = (!call->plots || (inside && document_check_place(inside, error))) &&
                        (!call->csv || document_check_place(call->csv, error)) &&
                        (!call->json || document_check_place(call->json, error));
    free(inside);
    return usable;
}

/* ---- Measuring ---- */

static Workload workload_at(const Call *call, Sweep sweep, int point) {
    const bool dilated = sweep == SWEEP_DILATED;
    const int value = call->points[sweep].values[point];
    Workload work = call->base;
    work.kind = dilated ? WORK_DILATED : sweep == SWEEP_KERNEL ? WORK_DENSE : WORK_BOX;
    work.side = work.kind != WORK_BOX ? value : sweep == SWEEP_BLUR ? 2 * value + 1 : 3;
    work.channels = work.channels ? work.channels : dilated ? 1 : 3;
    if (sweep == SWEEP_IMAGE) {
        work.size = call->points[sweep].sizes[point];
    } else if (!work.size.width) {
        work.size = dilated ? (Size){4096, 4096} : (Size){4000, 3000};
    }
    return work;
}

static bool takes_part(const Call *call, Sweep sweep, int backend) {
    return call->sweeps[sweep] && call->backends[backend] &&
           (sweep != SWEEP_BLOCK || tool_backend(backend).takes_block);
}

static size_t count_runs(const Call *call, Sweep sweep) {
    size_t runs = 0;
    for (int backend = 0; backend_name(backend); backend++) {
        runs += takes_part(call, sweep, backend) ? (size_t)call->points[sweep].count : 0;
    }
    return runs;
}

/* Drops the GPU back ends if there is no GPU. */
static void measure_gpu_if_wanted(Call *call, Machine *gpu) {
    bool wanted = false;
    for (int backend = 0; backend_name(backend); backend++) {
        wanted = wanted || (call->backends[backend] && tool_backend(backend).on_gpu);
    }
    Error reason;
    if (!wanted || tool_measure_gpu(call->conditions.device, gpu, &reason)) {
        return;
    }
    console_say("note: the GPU back ends%s are skipped: %s",
                call->sweeps[SWEEP_BLOCK] ? " and the block sweep" : "", reason.message);
    for (int backend = 0; backend_name(backend); backend++) {
        call->backends[backend] = call->backends[backend] && !tool_backend(backend).on_gpu;
    }
}

static bool measure(Trial *trial, Result *result, const Results *results, Error *error) {
    const ToolBackend backend = tool_backend(result->backend);
    if (trial_measure(trial, backend.name, backend.on_gpu, result->block, &result->measurement, error)) {
        result->roof = roof_over(&result->measurement, backend.on_gpu ? &results->gpu : &results->cpu);
        return true;
    }
    snprintf(result->skipped, sizeof result->skipped, "%.255s", refusal_reason(error));
    return error->status == IMGCONV_UNAVAILABLE;
}

static bool run_sweep(const Call *call, Sweep sweep, Trial *trial, Results *results, Error *error) {
    for (int point = 0; count_runs(call, sweep) && point < call->points[sweep].count; point++) {
        const Workload work = workload_at(call, sweep, point);
        const int block = sweep == SWEEP_BLOCK ? call->points[sweep].values[point] : 0;
        if ((point == 0 || !block) && !trial_prepare(trial, &work, error)) {
            return false;
        }
        for (int backend = 0; backend_name(backend); backend++) {
            if (!takes_part(call, sweep, backend)) {
                continue;
            }
            Result *result = &results->items[results->count++];
            *result = (Result){.sweep = sweep, .backend = backend, .block = block};
            if (!measure(trial, result, results, error)) {
                return false;
            }
            progress_step();
        }
    }
    return true;
}

static bool run_sweeps(Call *call, Results *results, Error *error) {
    measure_gpu_if_wanted(call, &results->gpu);
    size_t runs = 0;
    for (Sweep sweep = 0; sweep < SWEEPS; sweep++) {
        runs += count_runs(call, sweep);
    }
    if (runs == 0) {
        return FAIL_UNAVAILABLE(error, "none of the chosen back ends can run the chosen sweeps here");
    }
    if (!tool_measure_cpu(call->conditions.threads, &results->cpu, error) ||
        !(results->items = allocate(runs, sizeof *results->items, error))) {
        return false;
    }
    Trial trial = {.conditions = call->conditions};
    bool done = true;
    progress_begin(runs, "measurements");
    for (Sweep sweep = 0; done && sweep < SWEEPS; sweep++) {
        done = run_sweep(call, sweep, &trial, results, error);
    }
    progress_end();
    trial_free(&trial);
    bool any = false;
    for (size_t i = 0; i < results->count; i++) {
        any = any || !results->items[i].skipped[0];
    }
    return done && (any || FAIL_UNAVAILABLE(error, "%s", results->items[0].skipped));
}

static bool show(const Call *call, const Results *results, Error *error) {
    if (!is_standard_output(call->csv) && !is_standard_output(call->json)) {
        results_print_table(stdout, results);
    }
    return (!call->csv || document_save(call->csv, results_print_csv, results, error)) &&
           (!call->json || document_save(call->json, results_print_json, results, error)) &&
           (!call->plots || results_plot(results, call->plots, error));
}

int bench_command(int argc, char **argv) {
    Call call = {.base = {.type = IMGCONV_U8}, .conditions = {.threads = machine_threads(), .repeat = 11}};
    Conditions *conditions = &call.conditions;
    const CommandOption options[] = {
        {.help = "What to measure (a LIST is separated by commas):"},
        {"sweeps", 0, "LIST", "what to vary: image, block, blur, kernel, dilated; default all but dilated",
         .target = call.sweeps, .set_each = add_sweep},
        {"backends", 0, "LIST", "back ends to time; default all but reference and gpu",
         .target = call.backends, .set_each = add_backend},
        {"image-sizes", 0, "LIST", "image sweep's sizes; default 800x600,1600x1200,...,8000x6000",
         .target = &call.points[SWEEP_IMAGE], .set_each = add_point},
        {"blocks", 0, "LIST", "GPU block sides; default 4,8,16,32", .target = &call.points[SWEEP_BLOCK],
         MIN_BLOCK, MAX_BLOCK, .set_each = add_point},
        {"radii", 0, "LIST", "blur radii; default 1,2,3,5,8,12,18,25", .target = &call.points[SWEEP_BLUR], 0,
         MAX_BLUR_RADIUS, .set_each = add_point},
        {"kernel-sizes", 0, "LIST", "kernel sides; default 3,5,7,11,15,21,31 (dilated: 3,13,64)",
         .target = &call.points[SWEEP_KERNEL], 1, MAX_TRIAL_KERNEL_SIDE, .set_each = add_point},
        {"size", 0, "WxH", "image size in other sweeps; default 4000x3000 (dilated: 4096x4096)", set_size,
         .target = &call.base.size},
        {"channels", 0, "N", "image channels; default 3 (dilated: 1)", set_int, &call.base.channels, 1,
         .high = MAX_CHANNELS},
        {"type", 0, "TYPE", "sample type: u8 (default), f32 or f64", set_trial_type,
         .target = &call.base.type},
        {"repeat", 0, "N", "runs per measurement; default 11", set_int, &conditions->repeat, 1,
         .high = MAX_TRIAL_REPEAT},
        {"threads", 0, "N", "CPU threads", set_int, &conditions->threads, 1, .high = MAX_THREADS},
        {"device", 0, "N", "GPU number", set_int, &conditions->device, 0, .high = MAX_TRIAL_DEVICE},
        {"counters", 0, NULL, "also count CPU time, cycles, instructions and cache misses", set_flag,
         .target = &conditions->has_counters},
        {.help = "Output (a FILE of - replaces the printed table):"},
        {"csv", 0, "FILE", "save results as CSV", set_name, .target = &call.csv},
        {"json", 0, "FILE", "save results and peak speeds as JSON", set_name, .target = &call.json},
        {"plots", 0, "FOLDER", "draw each sweep as FOLDER/SWEEP.svg", set_name, .target = &call.plots},
        {0},
    };
    const Command command = {
        "imgconv bench",
        "Examples:\n"
        "  imgconv bench --csv bench.csv --plots plots\n"
        "  imgconv bench --sweeps kernel --type f32 --channels 1 --size 8192x8192\n"
        "\n"
        "Usage: imgconv bench [OPTION...]\n"
        "\n"
        "Times filters on random images on each back end, and checks the results.\n",
        options, .refusal = "bench makes its own images; to time one, run 'imgconv %s FILTER --repeat 11'"};
    Error error;
    if (!options_parse(&command, argc, argv, &error)) {
        return console_fail(&error);
    }
    fill_defaults(&call);
    if (conditions->has_counters) {
        counters_open();
    }
    Results results = {.conditions = call.conditions};
    const bool done =
        check_outputs(&call, &error) && run_sweeps(&call, &results, &error) && show(&call, &results, &error);
    free(results.items);
    return done ? IMGCONV_OK : console_fail(&error);
}
