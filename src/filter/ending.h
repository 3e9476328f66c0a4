/* An ending is how a stage turns its sums into output samples. end_sample defines the results, so it must be
 * compiled without fused multiply-adds. A back end that has no faster form of an ending calls it. CUDA code
 * includes this too. */
#pragma once

#include "filter/endings/magnitude.h"
#include "filter/endings/sum.h"
#include "filter/endings/unpremultiply.h"
#include "filter/endings/unsharp.h"
#include "filter/loads/conversion.h"
#include "filter/mask.h"

typedef enum {
    END_PLAIN,      /* the stage's one convolution writes the output itself, and is not counted as a term */
    END_MARK_HOLES, /* the term is the result, unless its window met a hole */
    END_CONVERT,    /* the term is converted to the output's type, or from linear light to sRGB */
    END_AVERAGE,    /* the term over its mask's sum and nothing more, in an image without alpha */
    END_SUM,        /* this and the kinds after it each have a file in endings/ */
    END_UNSHARP,
    END_MAGNITUDE,
    END_UNPREMULTIPLY
} EndingKind;

/* Output sample [y][x] comes from sample [y][x] of each convolution's sums, and from the stage's input at
 * source[y + source_y][x + source_x]. */
typedef struct {
    EndingKind kind;
    ImageFormat source, out;
    int source_x, source_y;
    int terms;
    SampleType sum_type;
    /* A term's sum is divided by its gain. If it is divided by the sum of its mask or of alpha instead, it is
     * multiplied by its gain. */
    int64_t gains[MOST_TERMS];
    bool keep_alpha;    /* the last channel is copied from the source, whatever the kind */
    bool weights_alpha; /* the load has multiplied each colour by its alpha */
    Mask mask;
    Missing missing;
    Finish finish; /* applies to the value that the kind makes of the terms */
    union {
        Conversion conversion;
        SumOfTerms sum;
        Unsharp unsharp;
    };
} Ending;

/* Whether a mask or alpha takes part in the ending. */
SHARED_INLINE bool ending_is_weighted(const Ending *ending) {
    return ending->mask.count || ending->weights_alpha;
}

/* Once an ending is complete, this turns END_SUM into END_AVERAGE where it can, and sets the flags that allow
 * a faster arithmetic. */
void ending_classify(Ending *ending);

/* One row of each operand. `source` already points at column source_x. */
typedef struct {
    const uint8_t *source, *sums[MOST_CONVOLUTIONS]; /* the terms' sums come first, and then the masks' */
    uint8_t *out;
} EndingRows;

/* The source under output row y. */
SHARED_INLINE const uint8_t *ending_source_row(const Ending *ending, const Rows *source, int y) {
    return row_at(source, y + ending->source_y, ending->source.height) +
           (size_t)ending->source_x * ending->source.channels * sample_size(ending->source.type);
}

/* The operands of output row y. `sums` has the rows of each term and mask; the other slots get the output's
 * row. */
SHARED_INLINE EndingRows ending_rows(const Ending *ending, const Rows *source, const Rows *sums,
                                     const Rows *out, int y) {
    EndingRows rows = {ending_source_row(ending, source, y), {NULL}, row_at(out, y, ending->out.height)};
    for (int k = 0; k < MOST_CONVOLUTIONS; k++) {
        rows.sums[k] =
            k < ending->terms + ending->mask.count ? row_at(&sums[k], y, ending->out.height) : rows.out;
    }
    return rows;
}

/* What END_AVERAGE and the kinds after it read for one sample. */
typedef struct {
    double source, sums[MOST_TERMS];
    /* For each term, the sum of its mask if that averages, and else its sum of alpha if that weights it. */
    double weights[MOST_TERMS];
    bool is_last; /* the sample is the last channel of its pixel */
} EndingValues;

/* Term k in levels. If nothing valid and opaque lay under its window, this clears `is_reached` and gives the
 * source's sample instead. */
SHARED_INLINE double term_value(const Ending *ending, const EndingValues *values, int k, bool *is_reached) {
    const Mask *mask = &ending->mask;
    const double sum = values->sums[k], gain = (double)ending->gains[k];
    if (!mask_averages(mask) && !ending->weights_alpha) {
        return sum / gain;
    }
    const bool is_of_holes = counts_holes(mask->counting, ending->weights_alpha, values->is_last);
    const double weight =
        mask_averages(mask) ? valid_weight(mask, k, values->weights[k], is_of_holes) : values->weights[k];
    *is_reached &= weight > mask->least_weight;
    return weight > mask->least_weight ? sum * gain / weight : (gain < 0 ? -1 : 1) * values->source;
}

/* The finished result of END_AVERAGE, END_SUM, END_UNSHARP or END_MAGNITUDE, before it is rounded. */
SHARED_INLINE double ended_value(const Ending *ending, const EndingValues *values, bool is_hole,
                                 bool *is_reached) {
    if (ending->kind == END_MAGNITUDE) {
        return finish_real(&ending->finish,
                           magnitude_value(ending->sum_type, values->sums[0], values->sums[1]));
    }
    const double terms[] = {term_value(ending, values, 0, is_reached),
                            ending->terms > 1 ? term_value(ending, values, 1, is_reached) : 0};
    const double value = ending->kind == END_AVERAGE ? terms[0]
                         : ending->kind == END_SUM
                             ? sum_value(&ending->sum, terms, values->source, is_hole)
                             : unsharp_value(&ending->unsharp, is_hole ? terms[0] : values->source, terms[0]);
    return finish_real(&ending->finish, value);
}

/* Whether the result of a sample that may be a hole is one. A valid colour that nothing opaque reached keeps
 * its own value, and so is not lost. */
SHARED_INLINE bool result_is_lost(const Ending *ending, bool is_hole, bool is_reached) {
    return (!is_reached && !ending->weights_alpha) || (is_hole && !(ending->missing.fills && is_reached));
}

/* In the functions below, `last` is the index of the last channel of the pixel that sample i belongs to. */

SHARED_INLINE EndingValues ending_values(const Ending *ending, const EndingRows *rows, size_t i,
                                         size_t last) {
    EndingValues values = {load_real(rows->source, ending->source.type, i), {0}, {0}, i == last};
    for (int k = 0; k < MOST_TERMS && k < ending->terms; k++) {
        values.sums[k] = load_real(rows->sums[k], ending->sum_type, i);
        values.weights[k] = mask_averages(&ending->mask)
                                ? load_real(rows->sums[ending->terms + k], ending->mask.type, i)
                            : ending->weights_alpha ? load_real(rows->sums[k], ending->sum_type, last)
                                                    : 0;
    }
    return values;
}

SHARED_INLINE void store_result(const Ending *ending, uint8_t *out, size_t i, double value) {
    if (sample_is_float(ending->out.type)) {
        store_real(out, ending->out.type, i, value);
    } else {
        store_whole(out, ending->out.type, i, round_into(ending->finish.low, ending->finish.high, value));
    }
}

/* A pixel that nothing opaque reached keeps its own colour. */
SHARED_INLINE void end_unpremultiplied(const Ending *ending, const EndingRows *rows, size_t i, size_t last) {
    const uint8_t *sums = rows->sums[0];
    const SampleType type = ending->sum_type;
    const double alpha_sum = load_real(sums, type, last);
    if (i != last && alpha_sum <= 0) {
        copy_sample(rows->source, ending->source.type, rows->out, ending->out.type, i);
    } else if (sample_is_float(ending->out.type) || sample_is_float(type)) {
        store_result(ending, rows->out, i,
                     unpremultiplied_real(&ending->finish, ending->gains[0], load_real(sums, type, i),
                                          alpha_sum, i == last));
    } else {
        store_whole(rows->out, ending->out.type, i,
                    unpremultiplied_whole(ending->finish, ending->gains[0], load_whole(sums, type, i),
                                          load_whole(sums, type, last), i == last));
    }
}

/* Stores sample i as if it were no hole. Returns whether anything valid lay under the windows of its terms.
 */
SHARED_INLINE bool end_valid_sample(const Ending *ending, const EndingRows *rows, size_t i, size_t last,
                                    bool is_hole) {
    bool is_reached = true;
    switch (ending->kind) {
    case END_PLAIN: break;
    case END_MARK_HOLES: copy_sample(rows->sums[0], ending->sum_type, rows->out, ending->out.type, i); break;
    case END_CONVERT:
        convert_sample(&ending->conversion, rows->sums[0], rows->out, i, ending->out.has_alpha && i == last);
        break;
    case END_UNPREMULTIPLY: end_unpremultiplied(ending, rows, i, last); break;
    case END_AVERAGE:
    case END_SUM:
    case END_UNSHARP:
    case END_MAGNITUDE: {
        const EndingValues values = ending_values(ending, rows, i, last);
        store_result(ending, rows->out, i, ended_value(ending, &values, is_hole, &is_reached));
        break;
    }
    }
    return is_reached;
}

SHARED_INLINE void end_sample(const Ending *ending, const EndingRows *rows, size_t i, size_t last) {
    if (i == last && ending->keep_alpha) {
        copy_sample(rows->source, ending->source.type, rows->out, ending->out.type, i);
        return;
    }
    const Mask *mask = &ending->mask;
    const Missing *missing = &ending->missing;
    const bool has_marks = may_be_hole(missing, &ending->out, i == last);
    /* A bank's output does not line up with its source, so a bank counts as filling holes and reads none. */
    const bool reads_source = has_marks && (mask_averages(mask) || !missing->fills);
    const bool is_hole =
        reads_source && is_mark(missing->in, load_real(rows->source, ending->source.type, i));
    const bool is_reached = end_valid_sample(ending, rows, i, last, is_hole);
    if (has_marks) {
        const bool is_hit =
            mask->count && !mask_averages(mask) && load_whole(rows->sums[ending->terms], mask->type, i) > 0;
        missing_settle(missing, is_hit || result_is_lost(ending, is_hole, is_reached), rows->out,
                       ending->out.type, i);
    }
}
