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

/* Makes sample i of a row. `last` is the index of the last channel of the same pixel. */
SHARED_INLINE void load_sample(const Load *load, const uint8_t *in, uint8_t *out, size_t i, size_t last) {
    const Weighting *weighting = &load->weighting;
    const SampleType type = load->out.type;
    switch (load->kind) {
    case LOAD_PLAIN: copy_sample(in, load->in.type, out, type, i); break;
    case LOAD_CONVERT: convert_sample(&load->conversion, in, out, i, load->in.has_alpha && i == last); break;
    case LOAD_PREMULTIPLY:
        store_exactly(out, type, i, premultiplied_value(weighting, load->in.type, in, i, last));
        break;
    case LOAD_CLEAR_HOLES:
        if (is_hole_at(&weighting->missing, &load->in, in, i, last)) {
            store_exactly(out, type, i, 0);
        } else if (weighting->by_alpha) {
            store_exactly(out, type, i,
                          sample_weight(weighting, &load->in, in, i, last) * load_real(in, load->in.type, i));
        } else {
            copy_sample(in, load->in.type, out, type, i);
        }
        break;
    case LOAD_MASK: store_exactly(out, type, i, mask_value(weighting, &load->in, in, i, last)); break;
    }
}
