/* A remap moves samples between the arrays of an adjoint. It spreads an image into a larger one of zeros, or
 * folds a margin back onto the samples that a border had copied there. remap_sample defines the results.
 * CUDA code includes this too. */
#pragma once

#include "core/strides.h"
#include "filter/border.h"

/* `count` positions from `to` on, which copy the source's from `from` on. */
typedef struct {
    int to, from, count;
} Stretch;

typedef struct {
    int count;         /* the positions that are written */
    Stretch copies[2]; /* the other positions are 0, unless there is a border to fold */
    /* To fold: the source has the image's `size` positions, and a margin `before` and `after` them. */
    Border border;
    int size, before, after;
    /* To fold only the edges: after the first `cut` positions, `gap` of the target's are not written, and
     * `source_gap` are left out of the source. */
    int cut, gap, source_gap;
} RemapAxis;

typedef struct {
    uint8_t *data; /* NULL for an array that takes no part */
    Strides strides;
    SampleType type;
} View;

/* to = addend + factor * (the sum of its samples of `from`), where an absent `from` is all ones. With
 * `weights`, the factor is divided by the weight, or else is `unreached` if that is not above the least. */
typedef struct {
    RemapAxis across, down, deep; /* `deep` counts images or planes */
    int channels;
    View to, from, addend, weights;
    double factor, unreached, full_weight, least_share;
} Remap;

/* The source positions that add up to position `to`: two series with one stride. */
typedef struct {
    int to, first[2], count[2], stride;
} Sources;

SHARED_INLINE int source_at(const Sources *sources, int index) {
    return index < sources->count[0] ? sources->first[0] + index * sources->stride
                                     : sources->first[1] + (index - sources->count[0]) * sources->stride;
}

/* Inverts border_index, for the index-th position that is written. */
SHARED_INLINE Sources remap_sources(const RemapAxis *axis, int index) {
    const int to = index < axis->cut ? index : index + axis->gap, last = axis->size - 1 + axis->after,
              shift = axis->before - (index < axis->cut ? 0 : axis->source_gap);
    Sources sources = {to, {0, 0}, {0, 0}, 1};
    for (int i = 0; i < 2; i++) {
        const Stretch *copy = &axis->copies[i];
        if (to >= copy->to && to < copy->to + copy->count) {
            sources.first[0] = copy->from + to - copy->to;
            sources.count[0] = 1;
            return sources;
        }
    }
    if (axis->border == BORDER_REPLICATE) {
        const int low = to == 0 ? -axis->before : to, high = to == axis->size - 1 ? last : to;
        sources.first[0] = low + shift;
        sources.count[0] = high - low + 1;
    } else if (axis->border != BORDER_ZERO) {
        const int period = sources.stride = border_period(axis->size, axis->border);
        const int twins[2] = {to, period - to - (axis->border == BORDER_SYMMETRIC)};
        for (int i = 0; i < 2; i++) {
            const int low = (twins[i] + axis->before) % period - axis->before;
            sources.first[i] = low + shift;
            sources.count[i] = low > last ? 0 : (last - low) / period + 1;
        }
        sources.count[1] = sources.first[1] == sources.first[0] ? 0 : sources.count[1];
    }
    return sources;
}

SHARED_INLINE uint8_t *view_at(const View *view, int x, int y, int z, int channel) {
    const Strides *strides = &view->strides;
    return view->data + z * strides->image + y * strides->row + x * strides->pixel +
           channel * strides->channel;
}

SHARED_INLINE double view_sample(const View *view, int x, int y, int z, int channel) {
    return load_real(view_at(view, x, y, z, channel), view->type, 0);
}

SHARED_INLINE double remap_value(const Remap *remap, const Sources *x, const Sources *y, const Sources *z,
                                 int channel) {
    double sum = remap->from.data ? 0 : 1, factor = remap->factor;
    for (int c = 0; remap->from.data && c < z->count[0] + z->count[1]; c++) {
        for (int b = 0; b < y->count[0] + y->count[1]; b++) {
            for (int a = 0; a < x->count[0] + x->count[1]; a++) {
                sum += view_sample(&remap->from, source_at(x, a), source_at(y, b), source_at(z, c), channel);
            }
        }
    }
    if (remap->weights.data) {
        const double share = view_sample(&remap->weights, x->to, y->to, z->to, channel) / remap->full_weight;
        factor = share > remap->least_share ? factor / share : remap->unreached;
    }
    return factor * sum +
           (remap->addend.data ? view_sample(&remap->addend, x->to, y->to, z->to, channel) : 0);
}

SHARED_INLINE void remap_sample(const Remap *remap, const Sources *x, const Sources *y, const Sources *z,
                                int channel) {
    store_real(view_at(&remap->to, x->to, y->to, z->to, channel), remap->to.type, 0,
               remap_value(remap, x, y, z, channel));
}

/* Whether a sample that has one source is a copy of its bytes. */
SHARED_INLINE bool remap_copies(const Remap *remap) {
    return remap->from.data && remap->from.type == remap->to.type && remap->factor == 1 &&
           !remap->weights.data && !remap->addend.data;
}
