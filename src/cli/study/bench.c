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

enum { MOST_STEPS = PLOT_MOST_POINTS, MAX_BLUR_RADIUS = 4096, MIN_BLOCK = 4, MAX_BLOCK = 32 };

/* The values of one sweep. Only image sizes use `heights`. */
typedef struct {
    int count;
    int values[MOST_STEPS], heights[MOST_STEPS];
} Steps;

typedef struct {
    bool sweeps[SWEEPS], backends[PLOT_MOST_SERIES];
    Steps steps[SWEEPS];
    Workload base; /* a width or channel count of 0 stands for the sweep's own default */
    Conditions conditions;
    bool counters;
    const char *csv, *json, *plots;
} Call;

static const Option options[] = {
    {.help = "What to measure (a LIST is separated by commas):"},
    {"sweeps", 0, "LIST", "image, block, blur, kernel, dilated; default all\nbut the last"},
    {"backends", 0, "LIST", "those of --backend but auto; by default all but reference and gpu"},
    {"image-sizes", 0, "LIST", "default 800x600,1600x1200,...,8000x6000"},
    {"blocks", 0, "LIST", "default 4,8,16,32"},
    {"radii", 0, "LIST", "of the blur; default 1,2,3,5,8,12,18,25"},
    {"kernel-sizes", 0, "LIST", "default 3,5,7,11,15,21,31, and 3,13,64 if dilated"},
    {"size", 0, "WxH", "outside the image sweep; default 4000x3000, and\n4096x4096 if dilated"},
    {"channels", 0, "N", "default 3, and 1 if dilated"},
    {"type", 0, "TYPE", "u8 (default), f32 or f64"},
    {"repeat", 0, "N", "timed runs of each; default 11"},
    {"threads", 0, "N", "CPU threads"},
    {"device", 0, "N", "which GPU"},
    {"counters", 0, NULL, "add CPU time, cycles, instructions and cache misses"},
    {.help = "Output (a table, unless FILE is - for standard output):"},
    {"csv", 0, "FILE", "write the results as CSV"},
    {"json", 0, "FILE", "write the results and the peaks as JSON"},
    {"plots", 0, "FOLDER", "draw each sweep as FOLDER/SWEEP.svg"},
    {0},
};

/* ---- Options ---- */

static bool take_step(Steps *steps, Sweep sweep, const char *name, const char *item, Error *error) {
    if (steps->count == MOST_STEPS) {
        return FAIL_CALL(error, "--%s takes at most %d values", name, MOST_STEPS);
    }
    const int at = steps->count++;
    switch (sweep) {
    case SWEEP_IMAGE: return parse_size(name, item, MAX_SIDE, &steps->values[at], &steps->heights[at], error);
    case SWEEP_BLOCK: return parse_int(name, item, MIN_BLOCK, MAX_BLOCK, &steps->values[at], error);
    case SWEEP_BLUR: return parse_int(name, item, 0, MAX_BLUR_RADIUS, &steps->values[at], error);
    default: return parse_int(name, item, 1, MAX_TRIAL_KERNEL_SIDE, &steps->values[at], error);
    }
}

static const char *backend_name(int index) {
    return index < PLOT_MOST_SERIES ? tool_backend(index).name : NULL;
}

static bool take_item(Call *call, const char *name, const char *item, Error *error) {
    static const char *const step_options[] = {"image-sizes", "blocks", "radii", "kernel-sizes"};
    for (Sweep sweep = 0; sweep < COUNT_OF(step_options); sweep++) {
        if (strcmp(name, step_options[sweep]) == 0) {
            return take_step(&call->steps[sweep], sweep, name, item, error);
        }
    }
    const bool sweeps = strcmp(name, "sweeps") == 0;
    int index;
    if (!parse_choice(name, item, sweeps ? sweep_name : backend_name, &index, error)) {
        return false;
    }
    return (sweeps ? call->sweeps : call->backends)[index] = true;
}

static bool take_list(Call *call, const char *name, const char *list, Error *error) {
    char *copy = copy_text(list, error), *rest = copy;
    bool taken = copy != NULL;
    while (taken && rest) {
        taken = take_item(call, name, strsep(&rest, ","), error);
    }
    free(copy);
    return taken;
}

static bool take(void *context, const char *name, const char *value, Error *error) {
    Call *call = context;
    if (!name) {
        return FAIL_CALL(
            error, "bench makes its own images; to time one, run 'imgconv %s FILTER --repeat 11'", value);
    }
    if (strcmp(name, "csv") == 0 || strcmp(name, "json") == 0 || strcmp(name, "plots") == 0) {
        *(strcmp(name, "csv") == 0    ? &call->csv
          : strcmp(name, "json") == 0 ? &call->json
                                      : &call->plots) = value;
        return value[0] || FAIL_CALL(error, "--%s needs a name", name);
    }
    if (strcmp(name, "counters") == 0) {
        return call->counters = true;
    }
    if (strcmp(name, "channels") == 0) {
        return parse_int(name, value, 1, MAX_CHANNELS, &call->base.channels, error);
    }
    return is_trial_option(name) ? take_trial_option(&call->base, &call->conditions, name, value, error)
                                 : take_list(call, name, value, error);
}

static void fill_defaults(Call *call) {
    static const Steps usual[SWEEPS] = {
        {10,
         {800, 1600, 2400, 3200, 4000, 4800, 5600, 6400, 7200, 8000},
         {600, 1200, 1800, 2400, 3000, 3600, 4200, 4800, 5400, 6000}},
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
    call->steps[SWEEP_DILATED] = call->steps[SWEEP_KERNEL];
    for (Sweep sweep = 0; sweep < SWEEPS; sweep++) {
        call->sweeps[sweep] = any_sweep ? call->sweeps[sweep] : sweep != SWEEP_DILATED;
        call->steps[sweep] = call->steps[sweep].count ? call->steps[sweep] : usual[sweep];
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

static Workload workload_at(const Call *call, Sweep sweep, int step) {
    const bool dilated = sweep == SWEEP_DILATED;
    const int value = call->steps[sweep].values[step];
    Workload work = call->base;
    work.kind = dilated ? WORK_DILATED : sweep == SWEEP_KERNEL ? WORK_DENSE : WORK_BOX;
    work.side = work.kind != WORK_BOX ? value : sweep == SWEEP_BLUR ? 2 * value + 1 : 3;
    work.channels = work.channels ? work.channels : dilated ? 1 : 3;
    if (sweep == SWEEP_IMAGE) {
        work.width = value;
        work.height = call->steps[sweep].heights[step];
    } else if (!work.width) {
        work.width = dilated ? 4096 : 4000;
        work.height = dilated ? 4096 : 3000;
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
        runs += takes_part(call, sweep, backend) ? (size_t)call->steps[sweep].count : 0;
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
    if (!wanted || machine_measure_gpu(call->conditions.device, gpu, &reason)) {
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
    for (int step = 0; count_runs(call, sweep) && step < call->steps[sweep].count; step++) {
        const Workload work = workload_at(call, sweep, step);
        const int block = sweep == SWEEP_BLOCK ? call->steps[sweep].values[step] : 0;
        if ((step == 0 || !block) && !trial_prepare(trial, &work, error)) {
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
    if (!machine_measure_cpu(call->conditions.threads, &results->cpu, error) ||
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
    static const Command command = {
        "imgconv bench",
        "Examples:\n"
        "  imgconv bench --csv bench.csv --plots plots\n"
        "  imgconv bench --sweeps kernel --type f32 --channels 1 --size 8192x8192\n"
        "  imgconv bench --sweeps dilated --backends cpu --threads 1 --counters\n"
        "\n"
        "Usage: imgconv bench [OPTION...]\n"
        "\n"
        "Times the filter on noise, on each back end, and checks every output.\n",
        options, NULL, take};
    Call call = {.base = {.type = IMGCONV_U8}, .conditions = {.threads = machine_threads(), .repeat = 11}};
    Error error;
    if (!options_parse(&command, argc, argv, &call, &error)) {
        return console_fail(&error);
    }
    fill_defaults(&call);
    Counters counters;
    if (call.counters) {
        counters_open(&counters);
        call.conditions.counters = &counters;
    }
    Results results = {.conditions = call.conditions};
    const bool done =
        check_outputs(&call, &error) && run_sweeps(&call, &results, &error) && show(&call, &results, &error);
    free(results.items);
    if (call.counters) {
        counters_close(&counters);
    }
    return done ? IMGCONV_OK : console_fail(&error);
}
