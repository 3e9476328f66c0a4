/* A remap moves samples between the arrays of an adjoint. It spreads an image into a larger one of zeros, or
 * gathers a margin back onto the samples that a border had copied there.
 * CUDA code includes this too. */
#pragma once

#include "core/memory.h"
#include "core/strides.h"
#include "filter/border.h"

/* Along one axis, `count` samples are copied from position `from` of the source to position `to`. */
typedef struct {
    int to, from, count;
} Stretch;

typedef struct {
    int count;         /* the positions that are written */
    Stretch copies[2]; /* the other positions are 0, unless there is a border to gather */
    /* To gather: the source has the image's `size` positions, and a margin `before` and `after` them. */
    Border border;
    int size, before, after;
    /* To gather only the edges: after the first `cut` positions, `gap` of the target's are not written, and
     * `source_gap` are left out of the source. */
    int cut, gap, source_gap;
} RemapAxis;

typedef struct {
    uint8_t *data; /* NULL for an array that takes no part */
    Strides strides;
    SampleType type;
} View;

enum { MOST_EDGE_WEIGHTS = 400 }; /* two tables of this size fit the arguments of a GPU kernel */

/* One axis of a separable filter's adjoint, with the margin already gathered into the weights. Each of the
 * first `low` and the last `high` positions has a row of weights of its own, and the positions between them
 * share one. A row has 2 * reach + 1 weights, and its middle one lies over the position. */
typedef struct {
    int low, high, reach;
    float weights[MOST_EDGE_WEIGHTS];
} EdgeWeights;

/* The index of the middle weight of a position's row. */
SHARED_INLINE int edge_weights_of(const EdgeWeights *axis, int position, int size) {
    const int row = MIN(position, axis->low) + MAX(position - (size - axis->high) + 1, 0);
    return row * (2 * axis->reach + 1) + axis->reach;
}

/* A remap does one of three things. It spreads `from` into `to`, or it gathers it, or it scales it:
 *
 *     to = addend + factor * from
 *
 * An absent `from` counts as 1 there, and an absent `addend` as 0. With `weights`, each sample has a share,
 * which is its weight times `share_per_weight`. The factor is divided by that share. If the share is
 * `least_share` or less, the factor is `unreached` instead.
 *
 * A remap with `edges` instead filters the edges of `from` into those of `to`. */
typedef struct {
    RemapAxis across, down, deep; /* `deep` counts images or planes */
    int channels;
    View to, from, addend, weights;
    double factor, unreached, share_per_weight, least_share;
    EdgeWeights *edges; /* across and down, in host memory; or NULL */
} Remap;

/* The source positions whose samples are added to give position `to`. A mirrored border has two series of
 * them: the repeats of that position, and those of its mirror image. Each begins at `first`, and goes on by
 * `stride`. */
typedef struct {
    int to, first[2], count[2], stride;
} Sources;

SHARED_INLINE int source_count(const Sources *sources) {
    return sources->count[0] + sources->count[1];
}

SHARED_INLINE int source_at(const Sources *sources, int index) {
    return index < sources->count[0] ? sources->first[0] + index * sources->stride
                                     : sources->first[1] + (index - sources->count[0]) * sources->stride;
}

/* The source position that position `to` is a copy of, or -1. */
SHARED_INLINE int remap_copied(const RemapAxis *axis, int to) {
    const Stretch *copy = &axis->copies[axis->copies[1].count > 0 && to >= axis->copies[1].to];
    return to >= copy->to && to < copy->to + copy->count ? copy->from + to - copy->to : -1;
}

/* Inverts border_index, for the index-th position that is written. */
SHARED_INLINE Sources remap_sources(const RemapAxis *axis, int index) {
    const int to = index < axis->cut ? index : index + axis->gap, last = axis->size - 1 + axis->after,
              shift = axis->before - (index < axis->cut ? 0 : axis->source_gap);
    const int copied = remap_copied(axis, to);
    Sources sources = {to, {copied, 0}, {copied >= 0, 0}, 1};
    if (copied >= 0) {
        return sources;
    }
    const int period = border_period(axis->size, axis->border);
    if (axis->border == BORDER_REPLICATE) {
        const int low = to == 0 ? -axis->before : to, high = to == axis->size - 1 ? last : to;
        sources.first[0] = low + shift;
        sources.count[0] = high - low + 1;
    } else if (period > 0) {
        sources.stride = period;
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

/* The factor of a sample that has this weight. */
SHARED_INLINE double remap_factor(const Remap *remap, double weight) {
    const double share = weight * remap->share_per_weight;
    return !remap->weights.data         ? remap->factor
           : share > remap->least_share ? remap->factor / share
                                        : remap->unreached;
}

/* Whether a sample that has one source is a copy of its bytes. */
SHARED_INLINE bool remap_copies(const Remap *remap) {
    return remap->from.data && remap->from.type == remap->to.type && remap->factor == 1 &&
           !remap->weights.data && !remap->addend.data;
}
