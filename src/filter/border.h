/* What lies outside an image. CUDA code includes this too. */
#pragma once

#include "core/image.h"

typedef enum {
    BORDER_ZERO,
    BORDER_REPLICATE,
    BORDER_SYMMETRIC,
    BORDER_REFLECT101,
    BORDER_WRAP,
    BORDER_VALID, /* no window leaves the image; anything outside reads as zero */
    BORDER_IGNORE /* a pass never has this: it has BORDER_ZERO, and a mask leaves the zeros out */
} Border;

/* After how many positions a border comes round again; 0 if it does not. */
SHARED_INLINE int border_period(int size, Border border) {
    return border == BORDER_WRAP         ? size
           : border == BORDER_SYMMETRIC  ? 2 * size
           : border == BORDER_REFLECT101 ? 2 * size - 2 + (size == 1)
                                         : 0;
}

/* The index in 0..size-1 that position `i` reads, or -1 for a zero. */
SHARED_INLINE int border_index(int i, int size, Border border) {
    if (i >= 0 && i < size) {
        return i;
    }
    if (border == BORDER_ZERO || border == BORDER_VALID) {
        return -1;
    }
    if (border == BORDER_REPLICATE || size == 1) {
        return i < 0 ? 0 : size - 1;
    }
    const int period = border == BORDER_WRAP ? size : border == BORDER_SYMMETRIC ? 2 * size : 2 * size - 2;
    i %= period;
    i += i < 0 ? period : 0;
    return i < size ? i : period - i - (border == BORDER_SYMMETRIC);
}
