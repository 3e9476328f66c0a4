#include "cpu/algorithms/algorithm.h"

enum { PIECE = 2048 };

static void keep_alpha(const InstructionSet *set, const Pointwise *step, const PointRows *rows,
                       size_t count) {
    const size_t channels = (size_t)step->out.channels, size = sample_size(step->out.type);
    size_t done = 0;
    if (step->source.type == step->out.type) {
        done = set->copy_alpha(rows->source, rows->out, count * size, channels * size, size) / size;
    }
    for (size_t i = done + channels - 1; i < count; i += channels) {
        point_copy(step, rows, i);
    }
}

static SampleType type_of_sums(const Pointwise *step, int k) {
    return k < step->terms ? step->sum_type : step->mask_type;
}

static PointRows advanced(const Pointwise *step, PointRows rows, size_t samples) {
    rows.source += samples * sample_size(step->source.type);
    rows.out += samples * sample_size(step->out.type);
    for (int k = 0; k < step->terms + step->masks; k++) {
        rows.sums[k] += samples * sample_size(type_of_sums(step, k));
    }
    return rows;
}

static void compute(const InstructionSet *set, const Pointwise *step, const PointRows *rows, size_t count) {
    const size_t channels = (size_t)step->out.channels;
    if (count < GRAIN || !set->point(step, rows, count - count % GRAIN)) {
        for (size_t pixel = 0; pixel < count; pixel += channels) {
            for (size_t i = pixel; i < MIN(pixel + channels, count); i++) {
                point_sample(step, rows, i, pixel + channels - 1);
            }
        }
    } else if (count % GRAIN != 0) {
        /* The output is never an operand, so the last samples may be done again with the rest. */
        const PointRows end = advanced(step, *rows, count - GRAIN);
        set->point(step, &end, GRAIN);
    }
}

void step_span(const InstructionSet *set, const Pointwise *step, const PointRows *rows, size_t count) {
    if (step->operation != POINT_KEEP_ALPHA) {
        compute(set, step, rows, count);
    }
    if (step->operation == POINT_KEEP_ALPHA || step->keep_alpha) {
        keep_alpha(set, step, rows, count);
    }
}

/* Whether an operand's rows for `out` follow each other with no gap, each as long as one of the output. */
static bool is_unbroken(const Pointwise *step, const Rows *rows, SampleType type) {
    return rows->stride == row_samples(&step->out) * sample_size(type);
}

void cpu_pointwise(const InstructionSet *set, const Pointwise *step, const Rows *source, const Rows *sums,
                   const Rows *out) {
    /* Short rows are then done as one long one. */
    bool joins = row_samples(&step->out) < PIECE && is_unbroken(step, source, step->source.type) &&
                 is_unbroken(step, out, step->out.type);
    for (int k = 0; k < step->terms + step->masks; k++) {
        joins = joins && is_unbroken(step, &sums[k], type_of_sums(step, k));
    }
    for (int n = 0, count; n < out->count; n += count) {
        const int y = (out->first + n) % step->out.height;
        const PointRows rows = point_rows(step, source, sums, out, y);
        const int source_y = y + step->source_y;
        count = joins ? MIN(out->count - n, step->out.height - y) : 1;
        /* A source that holds the whole image may begin anywhere in it. */
        count = source_y < source->first ? MIN(count, source->first - source_y) : count;
        step_span(set, step, &rows, row_samples(&step->out) * (size_t)count);
    }
}

/* Algorithms cut rows at multiples of GRAIN, which must not divide a pixel that has alpha. */
bool step_suits_spans(const Pointwise *step) {
    const bool has_alpha =
        step->operation == POINT_UNPREMULTIPLY || step->keep_alpha || step->source.has_alpha;
    return !has_alpha || GRAIN % step->out.channels == 0;
}

void band_deliver(const CpuBand *band, const Finisher *finisher, const InstructionSet *set,
                  const uint8_t *sums, int row, size_t sample, size_t count) {
    if (!band->after) {
        finish_span(finisher, set, sums, band_output(band, row, sample), count);
        return;
    }
    for (size_t done = 0; done < count; done += PIECE) {
        _Alignas(64) uint8_t finished[PIECE * sizeof(double)];
        const size_t piece = MIN(count - done, PIECE);
        PointRows rows =
            step_rows(band->after, band->source, band->out, band->out->first + row, sample + done);
        rows.sums[0] = sums + done * sample_size(finisher->sum);
        if (finisher->method != FINISH_COPY) {
            finish_span(finisher, set, rows.sums[0], finished, piece);
            rows.sums[0] = finished;
        }
        step_span(set, band->after, &rows, piece);
    }
}
