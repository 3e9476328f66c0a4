/* A load is what a stage does to each input sample before it sums them. load_sample defines the results, so
 * it must be compiled without fused multiply-adds. CUDA code includes this too. */
#pragma once

#include "filter/loads/conversion.h"
#include "filter/loads/weighting.h"

typedef enum {
    LOAD_PLAIN, /* the samples are summed as they are */
    LOAD_CONVERT,
    LOAD_PREMULTIPLY, /* colours times alpha, and alpha times the unit */
    LOAD_CLEAR_HOLES, /* samples times their weights, which makes a hole 0 */
    LOAD_MASK         /* the weights times the unit */
} LoadKind;

typedef struct {
    LoadKind kind;
    ImageFormat in, out;
    union {
        Conversion conversion; /* of LOAD_CONVERT */
        Weighting weighting;   /* of the kinds after it */
    };
} Load;

/* The load that only gives samples the type of `out`. */
static inline Load converting_load(const ImageFormat *in, const ImageFormat *out) {
    Load load = {
        in->type == out->type ? LOAD_PLAIN : LOAD_CONVERT, *in, *out, {conversion_between(in, out, NULL)}};
    load.conversion.new_white = load.conversion.white;
    return load;
}

/* What LOAD_PREMULTIPLY and the kinds after it make of a sample. The arguments are as in weighting.h. */
SHARED_INLINE double weighted_value(const Load *load, double sample, double alpha, bool is_last) {
    const Weighting *weighting = &load->weighting;
    if (load->kind == LOAD_PREMULTIPLY) {
        return premultiplied_value(weighting, sample, alpha, is_last);
    }
    const bool is_hole =
        may_be_hole(&weighting->missing, &load->in, is_last) && is_mark(weighting->missing.in, sample);
    const double weight = sample_weight(weighting, &load->in, alpha, is_last);
    if (load->kind == LOAD_CLEAR_HOLES) {
        return is_hole ? 0 : weight * sample;
    }
    return is_hole == counts_holes(weighting->counting, weighting->by_alpha, is_last)
               ? weight * (double)weighting->unit
               : 0;
}

/* Whether a load gives samples of I64 or 0 in their place. They must not pass through a double. */
SHARED_INLINE bool load_clears_longs(const Load *load) {
    return load->kind == LOAD_CLEAR_HOLES && load->in.type == IMGCONV_I64 && !load->weighting.by_alpha;
}

/* Makes sample i of a row. `last` is the index of the last channel of the same pixel. */
SHARED_INLINE void load_sample(const Load *load, const uint8_t *in, uint8_t *out, size_t i, size_t last) {
    const SampleType from = load->in.type, to = load->out.type;
    switch (load->kind) {
    case LOAD_PLAIN: copy_sample(in, from, out, to, i); break;
    case LOAD_CONVERT: convert_sample(&load->conversion, in, out, i, load->in.has_alpha && i == last); break;
    case LOAD_PREMULTIPLY:
    case LOAD_CLEAR_HOLES:
    case LOAD_MASK: {
        const double value =
            weighted_value(load, load_real(in, from, i), load_real(in, from, last), i == last);
        if (load_clears_longs(load) && value != 0) {
            copy_sample(in, from, out, to, i);
        } else {
            store_exactly(out, to, i, value);
        }
        break;
    }
    }
}
