#include "pipeline/measure.h"

#include <stdlib.h>

#include "backend/table.h"
#include "core/machine.h"

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(const double *sorted, int count, double share) {
    const double position = share * (count - 1);
    const int below = (int)position;
    return sorted[below] + (position - below) * (sorted[MIN(below + 1, count - 1)] - sorted[below]);
}

/* An image and its result, both whole in memory. */
typedef struct {
    Job *job;
    Source *source;
    Runner *runner;
    Sink result;
    size_t used_memory;
} Resident;

static bool repeat_on_gpu(Resident *resident, const Program *program, double *ms, StreamTimes *times,
                          Error *error) {
    const Band band = {.in = resident->source->whole,
                       .out = resident->result.memory,
                       .in_on_device = resident->source->on_device,
                       .out_on_device = resident->result.on_device,
                       .repeats = resident->job->repeat,
                       .repeat_ms = ms};
    Workspace workspace = {0};
    *times = (StreamTimes){.threads = 1};
    const bool done = program->engine->run_band(program, &workspace, &band, &times->band, error);
    workspace_free(&workspace);
    return done;
}

static bool repeat_on_cpu(Resident *resident, double *ms, StreamTimes *times, Error *error) {
    for (int run = -1; run < resident->job->repeat; run++) {
        const double start = now_ms();
        if (!stream_image(resident->job, resident->source, resident->runner, &resident->result,
                          resident->used_memory, times, error)) {
            return false;
        }
        ms[MAX(run, 0)] = now_ms() - start;
    }
    *times = (StreamTimes){.threads = times->threads};
    return true;
}

static bool repeat(Resident *resident, imgconv_report *report, Error *error) {
    const int runs = resident->job->repeat;
    double *ms = allocate((size_t)runs, sizeof *ms, error);
    StreamTimes times;
    bool done = false;
    for (const Program *program; ms && (program = runner_program(resident->runner, error));) {
        done = program->engine->on_gpu ? repeat_on_gpu(resident, program, ms, &times, error)
                                       : repeat_on_cpu(resident, ms, &times, error);
        if (done || !runner_fall_back(resident->runner, error)) {
            break;
        }
    }
    if (done) {
        qsort(ms, (size_t)runs, sizeof *ms, compare_doubles);
        times.band.filter = quantile(ms, runs, 0.5);
        report->ms.filter_p25 += quantile(ms, runs, 0.25);
        report->ms.filter_p75 += quantile(ms, runs, 0.75);
        stream_add_times(&times, report);
    }
    free(ms);
    return done;
}

static bool run_once(Resident *resident, imgconv_report *report, Error *error) {
    StreamTimes times = {0};
    const bool done = stream_image(resident->job, resident->source, resident->runner, &resident->result,
                                   resident->used_memory, &times, error);
    stream_add_times(&times, report);
    return done;
}

typedef struct {
    double absolute;
    bool allows_nan;
} Tolerance;

static double amplification(const Pass *pass) {
    const size_t outputs = pass->bank ? (size_t)pass->out.channels : 1,
                 taps = pass_weight_count(pass) / outputs;
    double largest = 0;
    for (size_t k = 0; k < outputs; k++) {
        largest = MAX(largest, pass->real ? weights_magnitude(pass->real + k * taps, taps)
                                          : (double)pass->sum_bound / (double)MAX(pass->sample_bound, 1));
    }
    return largest / pass->finish.real_divisor;
}

/* Whole sums must match exactly. Float sums may differ by a share of sum |w x|, here bounded through the
 * largest sample, and a zero weight may or may not pass a NaN on. */
static Tolerance tolerance_for(const Rows *input, const Plan *plan) {
    Tolerance tolerance = {0};
    double largest = 0;
    for (int y = 0; y < plan->in.height; y++) {
        const uint8_t *row = row_at(input, y, plan->in.height);
        for (size_t i = 0; i < row_samples(&plan->in); i++) {
            const double sample = load_real(row, plan->in.type, i);
            const double value = plan->is_marked && is_mark(plan->in_mark, sample) ? 0 : fabs(sample);
            tolerance.allows_nan = tolerance.allows_nan || !isfinite(value);
            largest = isfinite(value) ? MAX(largest, value) : largest;
        }
    }
    for (int i = 0; i < plan->count; i++) {
        const Stage *stage = &plan->stages[i];
        const Ending *ending = &stage->ending;
        /* Decoding is at most this steep, and encoding five times that. */
        const Curve curve = ending->kind == END_ENCODE ? ending->encoding.curve
                            : stage->filter            ? CURVE_NONE
                                                       : stage->load.conversion.curve;
        double gain = curve == CURVE_NONE ? 1 : curve_decodes(curve) ? 3 : 15, sum = 0;
        for (int k = 0; k < stage->convolution_count - ending->mask.count; k++) {
            const Convolution *convolution = &stage->convolutions[k];
            sum += convolution->has_dense
                       ? amplification(&convolution->dense)
                       : amplification(&convolution->across) * amplification(&convolution->down);
        }
        if (stage->filter && ending->kind != END_PLAIN) {
            gain *= (2 + 2 * fabs(stage->filter->amount)) /
                    MIN(fabs(ending->finish.real_divisor ? ending->finish.real_divisor : 1), 1);
        }
        gain *= stage->filter ? sum : 1;
        largest = largest * gain + (stage->filter ? fabs(stage->filter->modifiers.bias) : 0);
        const bool single = stage->in.type == IMGCONV_F32 || stage->out.type == IMGCONV_F32;
        const bool is_exact =
            stage->filter ? first_pass(stage->convolutions)->whole != NULL : tolerance.absolute == 0;
        tolerance.absolute = tolerance.absolute * gain + (is_exact ? 0 : single ? 1e-5 : 1e-12) * largest;
    }
    return tolerance;
}

static bool agrees(SampleType type, const uint8_t *got, const uint8_t *expected, size_t i,
                   const Tolerance *tolerance) {
    if (!sample_is_float(type)) {
        return load_whole(got, type, i) == load_whole(expected, type, i);
    }
    const double a = load_real(got, type, i), b = load_real(expected, type, i);
    return isfinite(a) && isfinite(b) ? fabs(a - b) <= tolerance->absolute
                                      : is_mark(a, b) || (tolerance->allows_nan && (isnan(a) || isnan(b)));
}

static bool results_agree(const Plan *plan, const Rows *input, const Rows *result, const Rows *reference,
                          Error *error) {
    const ImageFormat *format = &plan->out;
    const Tolerance tolerance = sample_is_float(format->type) ? tolerance_for(input, plan) : (Tolerance){0};
    const size_t channels = (size_t)format->channels;
    for (int y = 0; y < format->height; y++) {
        const uint8_t *got = row_at(result, y, format->height),
                      *expected = row_at(reference, y, format->height);
        for (size_t i = 0; i < row_samples(format); i++) {
            if (!agrees(format->type, got, expected, i, &tolerance)) {
                return FAIL(error,
                            "the result has %.17g where the reference has %.17g, at x %zu, y %d, channel %zu",
                            load_real(got, format->type, i), load_real(expected, format->type, i),
                            i / channels, y, i % channels);
            }
        }
    }
    return true;
}

static bool verify(const Resident *resident, imgconv_report *report, Error *error) {
    const Plan *plan = resident->runner->plan;
    RunnerOptions options = job_runner_options(resident->job);
    options.backend.backend = backend_named("reference");
    Runner runner;
    runner_init(&runner, plan);
    Sink sink = {
        .from = plan->out,
        .to = plan->out,
        .memory = {allocate(image_bytes(&plan->out), 1, error), row_bytes(&plan->out), 0, plan->out.height}};
    bool agreed = runner_begin(&runner, &options, error) && sink.memory.data &&
                  stream_image(resident->job, resident->source, &runner, &sink, resident->used_memory,
                               &(StreamTimes){0}, error);
    if (agreed) {
        agreed = results_agree(plan, &resident->source->whole, &resident->result.memory, &sink.memory, error);
        report->verified = agreed ? 1 : -1;
    }
    free(sink.memory.data);
    runner_end(&runner);
    runner_free(&runner);
    return agreed;
}

bool measure_image(Job *job, Source *source, Runner *runner, Sink *sink, size_t used_memory,
                   imgconv_report *report, Error *error) {
    const ImageFormat *format = &sink->from;
    const size_t bytes = image_bytes(format),
                 needed = size_product(bytes, !sink_is_direct(sink) + job->verify);
    if (!memory_check(size_sum(needed, used_memory), job_memory(job), error)) {
        return false;
    }
    Resident resident = {job,
                         source,
                         runner,
                         {.from = *format, .to = *format, .on_device = sink->on_device},
                         used_memory + needed};
    uint8_t *own = NULL;
    if (sink_is_direct(sink)) {
        resident.result.memory = sink->memory;
    } else if ((own = allocate_zeroed(bytes, 1, error))) {
        resident.result.memory = (Rows){own, row_bytes(format), 0, format->height};
    } else {
        return false;
    }
    Source result = source_of_rows(format, resident.result.memory);
    const bool done = (job->repeat ? repeat : run_once)(&resident, report, error) &&
                      (!job->verify || verify(&resident, report, error)) &&
                      (sink->on_device ||
                       stream_unfiltered(job, &result, sink, resident.used_memory, &report->ms.write, error));
    free(own);
    return done;
}
