/* PNG's row filters, in vectors that every compiler target has. */
#include "codec/png/png_codec.h"

typedef uint8_t Bytes __attribute__((vector_size(16)));

static inline Bytes load(const uint8_t *from) {
    Bytes bytes;
    memcpy(&bytes, from, sizeof bytes);
    return bytes;
}

static inline Bytes choose(Bytes mask, Bytes if_set, Bytes otherwise) {
    return (mask & if_set) | (~mask & otherwise);
}

/* Written by lane because compilers know these loops as single instructions. */
static inline Bytes smaller(Bytes a, Bytes b) {
    for (size_t i = 0; i < sizeof a; i++) {
        a[i] = MIN(a[i], b[i]);
    }
    return a;
}

static inline Bytes larger(Bytes a, Bytes b) {
    for (size_t i = 0; i < sizeof a; i++) {
        a[i] = MAX(a[i], b[i]);
    }
    return a;
}

/* The neighbour nearest to left + above - corner, without leaving 8 bits: the corner can win only when it
 * lies between the other two, and its distance is then the difference of theirs. */
static inline __attribute__((always_inline)) Bytes paeth(Bytes left, Bytes above, Bytes corner) {
    const Bytes to_left = larger(above, corner) - smaller(above, corner);
    const Bytes to_above = larger(left, corner) - smaller(left, corner);
    const Bytes between = (Bytes)(smaller(left, corner) == left) ^ (Bytes)(smaller(above, corner) == above);
    const Bytes nearest = smaller(to_left, to_above);
    const Bytes to_corner = (larger(to_left, to_above) - nearest) | ~between;
    return choose((Bytes)(smaller(nearest, to_corner) == nearest),
                  choose((Bytes)(nearest == to_left), left, above), corner);
}

static inline __attribute__((always_inline)) Bytes predict(PngFilter filter, Bytes left, const uint8_t *above,
                                                           size_t pixel_size) {
    switch (filter) {
    case FILTER_NONE: return (Bytes){0};
    case FILTER_SUB: return left;
    case FILTER_UP: return load(above);
    case FILTER_AVERAGE: return (left & load(above)) + ((left ^ load(above)) >> 1);
    default: return paeth(left, load(above), load(above - pixel_size));
    }
}

/* A pixel depends on the one before it, so each step gets only one pixel's bytes right. The next store
 * overwrites the rest of the vector. */
static inline __attribute__((always_inline)) void unfilter_as(PngFilter filter, uint8_t *row,
                                                              const uint8_t *filtered, const uint8_t *above,
                                                              size_t size, size_t stride) {
    Bytes left = {0};
    for (size_t i = 0; i < size; i += stride) {
        left = load(filtered + i) + predict(filter, left, above + i, stride);
        memcpy(row + i, &left, sizeof left);
    }
}

void png_unfilter(PngFilter filter, uint8_t *row, const uint8_t *filtered, const uint8_t *above, size_t size,
                  size_t pixel_size) {
    switch (filter) {
    case FILTER_NONE: memcpy(row, filtered, size); break;
    case FILTER_SUB: unfilter_as(FILTER_SUB, row, filtered, above, size, pixel_size); break;
    case FILTER_UP: unfilter_as(FILTER_UP, row, filtered, above, size, sizeof(Bytes)); break;
    case FILTER_AVERAGE: unfilter_as(FILTER_AVERAGE, row, filtered, above, size, pixel_size); break;
    default: unfilter_as(FILTER_PAETH, row, filtered, above, size, pixel_size); break;
    }
}

void png_filter(PngFilter filter, uint8_t *filtered, const uint8_t *row, const uint8_t *above, size_t size,
                size_t pixel_size) {
    for (size_t i = 0; i < size; i += sizeof(Bytes)) {
        const Bytes residue =
            load(row + i) - predict(filter, load(row + i - pixel_size), above + i, pixel_size);
        memcpy(filtered + i, &residue, sizeof residue);
    }
}
