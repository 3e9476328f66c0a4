/* imgconv model: what a KxK convolution should cost, from its operations and its bytes. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/study/document.h"
#include "cli/study/plot.h"
#include "cli/study/roofline.h"
#include "core/machine.h"
#include "core/parse.h"

enum { GIVEN, CPU, GPU, MACHINES };

static const int plotted_sides[] = {3, 5, 7, 9, 11, 15, 21, 31};

typedef struct {
    Workload work;
    Conditions conditions;
    double given_operations, given_bytes; /* per second, or 0 */
    const char *plot;
    Machine machines[MACHINES]; /* one that takes no part has no name */
} Call;

typedef struct {
    uint64_t outputs, operations, bytes_unshared, bytes_shared;
} Cost;

/* Seconds; 0 where the machine's peak is not known. */
typedef struct {
    double compute, memory_unshared, memory_shared;
} Bounds;

static bool set_rate(const CommandOption *option, const char *value, Error *error) {
    double billions;
    if (!parse_numbers(value, 1, &billions) || billions < 1e-6 || billions > 1e12) {
        return FAIL_CALL(error, "--%s takes a number from 1e-6 to 1e12, not '%s'", option->name, value);
    }
    *(double *)option->target = billions * 1e9;
    return true;
}

static bool set_plot(const CommandOption *option, const char *value, Error *error) {
    return value[0] && strcmp(value, "-") != 0 ? set_text(option, value, error)
                                               : FAIL_CALL(error, "--plot needs the name of a file");
}

/* ---- The model ---- */

static bool count_cost(const Workload *work, Cost *cost, Error *error) {
    if (work->side > MIN(work->size.width, work->size.height)) {
        return FAIL_CALL(error, "a %dx%d kernel does not fit in a %dx%d image", work->side, work->side,
                         work->size.width, work->size.height);
    }
    const uint64_t taps = (uint64_t)work->side * (uint64_t)work->side, sample = sample_size(work->type);
    cost->outputs =
        (uint64_t)(work->size.width - work->side + 1) * (uint64_t)(work->size.height - work->side + 1);
    cost->operations = (2 * taps - 1) * cost->outputs;
    cost->bytes_shared =
        ((uint64_t)work->size.width * (uint64_t)work->size.height + taps + cost->outputs) * sample;
    /* bytes_unshared is the largest count, so only it needs a check for overflow. */
    return !__builtin_mul_overflow(2 * taps * sample, cost->outputs, &cost->bytes_unshared) ||
           FAIL_CALL(error, "the counts for this size are over the limit of 2^64");
}

static double seconds_for(uint64_t amount, double per_second) {
    return per_second > 0 ? (double)amount / per_second : 0;
}

static Bounds bounds_on(const Machine *machine, const Cost *cost, SampleType type) {
    return (Bounds){
        seconds_for(cost->operations, machine->operations_per_second[machine_best_unit(machine, type)]),
        seconds_for(cost->bytes_unshared, machine->bytes_per_second),
        seconds_for(cost->bytes_shared, machine->bytes_per_second)};
}

static double gigapixels_per_second(const Cost *cost, double seconds) {
    return (double)cost->outputs / seconds / 1e9;
}

static bool find_machines(Call *call, Error *error) {
    Machine *given = &call->machines[GIVEN];
    if (call->given_operations > 0 || call->given_bytes > 0) {
        *given = (Machine){.name = "Given peaks", .bytes_per_second = call->given_bytes};
        given->operations_per_second[machine_best_unit(given, call->work.type)] = call->given_operations;
        if (!call->plot) {
            return true;
        }
    }
    Error reason;
    if (!tool_measure_gpu(call->conditions.device, &call->machines[GPU], &reason)) {
        console_say("note: the GPU is left out: %s", reason.message);
    }
    return tool_measure_cpu(call->conditions.threads, &call->machines[CPU], error);
}

/* ---- Text ---- */

static void print_count(const char *label, uint64_t count, const char *formula) {
    char digits[24], grouped[32];
    const int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int from = 0, to = 0; from <= length; from++) {
        if (from > 0 && from < length && (length - from) % 3 == 0) {
            grouped[to++] = ',';
        }
        grouped[to++] = digits[from];
    }
    printf("  %-28s %15s  %s\n", label, grouped, formula);
}

static void print_cost(const Workload *work, const Cost *cost) {
    printf("Kernel of %dx%d on %dx%d %s samples, without a border\n", work->side, work->side,
           work->size.width, work->size.height, sample_type_name(work->type));
    print_count("outputs", cost->outputs, "(n - K + 1) (m - K + 1)");
    print_count(sample_is_float(work->type) ? "flops" : "operations", cost->operations,
                "2 K^2 - 1 per output");
    print_count("bytes, no reuse", cost->bytes_unshared, "2 K^2 samples per output");
    print_count("bytes, perfect reuse", cost->bytes_shared, "image, kernel and output once");
}

static void print_time(const char *label, const Cost *cost, double seconds, const char *remark) {
    if (seconds > 0) {
        printf("  %-28s %12.2f us  %10.3f Gpixel/s%s\n", label, seconds * 1e6,
               gigapixels_per_second(cost, seconds), remark);
    }
}

static void print_expected(const char *label, const Cost *cost, double compute, double memory) {
    print_time(label, cost, MAX(compute, memory), compute > memory ? "  set by compute" : "  set by memory");
}

static void print_machine(const Machine *machine, const Cost *cost, SampleType type) {
    const MachineUnit unit = machine_best_unit(machine, type);
    const Bounds bounds = bounds_on(machine, cost, type);
    printf("\n%s", machine->name);
    if (bounds.compute > 0) {
        printf(", %.1f %s", machine->operations_per_second[unit] / 1e9,
               sample_is_float(type) ? "GFLOP/s" : "Gop/s");
    }
    if (bounds.memory_shared > 0) {
        printf(", %.1f GB/s", machine->bytes_per_second / 1e9);
    }
    putchar('\n');
    print_time("compute bound", cost, bounds.compute, "");
    print_time("memory bound, no reuse", cost, bounds.memory_unshared, "");
    print_time("memory bound, perfect reuse", cost, bounds.memory_shared, "");
    if (bounds.compute > 0 && bounds.memory_shared > 0) {
        print_expected("expected, no reuse", cost, bounds.compute, bounds.memory_unshared);
        print_expected("expected, perfect reuse", cost, bounds.compute, bounds.memory_shared);
    } else {
        printf("  add --%s for the other bound and the expected time\n",
               bounds.compute > 0 ? "bandwidth" : "peak-gflops");
    }
}

/* ---- The plot ---- */

typedef struct {
    Series *measured, *roofline, *unshared;
} Curves;

static bool add_measurement(Trial *trial, bool on_gpu, const Machine *machine, const Cost *cost,
                            const Curves *curves, Error *error) {
    const int side = trial->workload.side;
    const char *backend = on_gpu ? "gpu" : "cpu";
    Measurement measurement;
    if (!trial_measure(trial, backend, on_gpu, 0, &measurement, error)) {
        if (error->status != IMGCONV_UNAVAILABLE) {
            return false;
        }
        printf("%5d  %-10s skipped: %s\n", side, backend, refusal_reason(error));
        return true;
    }
    const imgconv_report *report = &measurement.report;
    const Roof roof = roof_over(&measurement, machine);
    const double speed = gigapixels_per_second(cost, report->ms.filter / 1e3);
    const double ceiling = gigapixels_per_second(cost, roof.ms / 1e3);
    series_add(curves->measured,
               (Point){side, speed, gigapixels_per_second(cost, report->ms.filter_p75 / 1e3),
                       gigapixels_per_second(cost, report->ms.filter_p25 / 1e3)});
    series_add(curves->roofline, (Point){.x = side, .y = ceiling});
    printf("%5d  %-10s %10.2f %10.3f %10.3f %6.1f%%  %-7s  %s\n", side, report->backend,
           report->ms.filter * 1e3, speed, ceiling, 100 * speed / ceiling, roof.limit, report->algorithm);
    return true;
}

static bool add_side(const Call *call, int side, Trial *trial, const Curves curves[MACHINES], Error *error) {
    Workload work = call->work;
    work.side = side;
    Cost cost;
    if (!count_cost(&work, &cost, error) || !trial_prepare(trial, &work, error)) {
        return false;
    }
    for (int m = 0; m < MACHINES; m++) {
        const Machine *machine = &call->machines[m];
        if (!machine->name[0]) {
            continue;
        }
        const Bounds bounds = bounds_on(machine, &cost, work.type);
        if (m == GIVEN) {
            const double seconds = MAX(bounds.compute, bounds.memory_shared);
            series_add(curves[m].roofline, (Point){.x = side, .y = gigapixels_per_second(&cost, seconds)});
            continue;
        }
        const double seconds = MAX(bounds.compute, bounds.memory_unshared);
        series_add(curves[m].unshared, (Point){.x = side, .y = gigapixels_per_second(&cost, seconds)});
        if (!add_measurement(trial, m == GPU, machine, &cost, &curves[m], error)) {
            return false;
        }
    }
    return true;
}

static bool plot_speeds(const Call *call, Error *error) {
    const Workload *work = &call->work;
    const char *gpu = call->machines[GPU].name;
    Plot plot = {.x_label = "Side of the kernel, K (taps, log scale)",
                 .y_label = "Speed (Gpixel/s, log scale)"};
    snprintf(plot.title, sizeof plot.title, "Measured speed and the model: %dx%d, %s", work->size.width,
             work->size.height, sample_type_name(work->type));
    snprintf(plot.subtitle, sizeof plot.subtitle, "%s%s%s; median and quartiles of %d runs", gpu,
             gpu[0] ? "; " : "", call->machines[CPU].name, call->conditions.repeat);
    Curves curves[MACHINES] = {0};
    curves[GPU].roofline = plot_add_series(&plot, "GPU roofline", 1, LINE_DASHED);
    curves[GPU].measured = plot_add_series(&plot, "GPU measured", 1, LINE_MEASURED);
    curves[GPU].unshared = plot_add_series(&plot, "GPU, no reuse", 1, LINE_DOTTED);
    curves[CPU].roofline = plot_add_series(&plot, "CPU roofline", 0, LINE_DASHED);
    curves[CPU].measured = plot_add_series(&plot, "CPU measured", 0, LINE_MEASURED);
    curves[CPU].unshared = plot_add_series(&plot, "CPU, no reuse", 0, LINE_DOTTED);
    curves[GIVEN].roofline = plot_add_series(&plot, "Given roofline", 2, LINE_DASHED);
    printf("\nMeasured here\n%5s  %-10s %10s %10s %10s %7s  %-7s  %s\n", "K", "back end", "median us",
           "Gpixel/s", "roofline", "share", "roof", "algorithm");
    Trial trial = {.conditions = call->conditions};
    bool done = true;
    for (size_t i = 0; done && i < COUNT_OF(plotted_sides); i++) {
        /* The first side is always tried, so that an image too small for any is refused by name. */
        const bool fits = plotted_sides[i] <= MIN(work->size.width, work->size.height);
        done = (i > 0 && !fits) || add_side(call, plotted_sides[i], &trial, curves, error);
    }
    trial_free(&trial);
    return done && plot_save(&plot, call->plot, error);
}

static bool run_model(Call *call, Error *error) {
    Cost cost;
    if (!count_cost(&call->work, &cost, error) || (call->plot && !document_check_place(call->plot, error)) ||
        !find_machines(call, error)) {
        return false;
    }
    print_cost(&call->work, &cost);
    for (int m = 0; m < MACHINES; m++) {
        if (call->machines[m].name[0]) {
            print_machine(&call->machines[m], &cost, call->work.type);
        }
    }
    return !call->plot || plot_speeds(call, error);
}

int model_command(int argc, char **argv) {
    Call call = {.work = {WORK_VALID, 3, {1024, 768}, 1, IMGCONV_F32},
                 .conditions = {.threads = machine_threads(), .repeat = 11}};
    Conditions *conditions = &call.conditions;
    const CommandOption options[] = {
        {.help = "Options:"},
        {"size", 0, "WxH", "image size; default 1024x768", set_size, .target = &call.work.size},
        {"kernel-size", 0, "K", "kernel side; default 3", set_int, &call.work.side, 1,
         .high = MAX_TRIAL_KERNEL_SIDE},
        {"type", 0, "TYPE", "sample type: f32 (default), f64 or u8", set_trial_type,
         .target = &call.work.type},
        {"peak-gflops", 0, "RATE", "assume a processor of RATE GFLOP/s", set_rate,
         .target = &call.given_operations},
        {"bandwidth", 0, "RATE",
         "assume memory of RATE GB/s; without either rate, this machine's are measured", set_rate,
         .target = &call.given_bytes},
        {"plot", 0, "FILE.svg", "time kernel sides 3 to 31, and plot their speed against the model's",
         set_plot, .target = &call.plot},
        {"repeat", 0, "N", "runs per plotted point; default 11", set_int, &conditions->repeat, 1,
         .high = MAX_TRIAL_REPEAT},
        {"threads", 0, "N", "CPU threads", set_int, &conditions->threads, 1, .high = MAX_THREADS},
        {"device", 0, "N", "GPU number", set_int, &conditions->device, 0, .high = MAX_TRIAL_DEVICE},
        {0},
    };
    const Command command = {
        "imgconv model",
        "Examples:\n"
        "  imgconv model --size 1024x768 --kernel-size 11\n"
        "  imgconv model --peak-gflops 1638.4 --bandwidth 68\n"
        "\n"
        "Usage: imgconv model [OPTION...]\n"
        "\n"
        "Predicts a convolution's time from its operations and bytes (roofline model).\n",
        options, .refusal = "model takes only options, not '%s'; try --size 1024x768 --kernel-size 3"};
    Error error;
    const bool done = options_parse(&command, argc, argv, &error) && run_model(&call, &error);
    return done ? IMGCONV_OK : console_fail(&error);
}
