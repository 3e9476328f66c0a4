/* A filter as the user asked for it, before it meets an image. */
#ifndef FILTER_FILTER_H
#define FILTER_FILTER_H

#include "filter/border.h"
#include "filter/kernel.h"

enum { MAX_RADIUS = 4096, MAX_KERNEL_SIDE = 1023, MAX_KERNEL_SPAN = 1 << 16 };

typedef enum { FILTER_BOX, FILTER_KERNEL, FILTER_GAUSSIAN, FILTER_UNSHARP, FILTER_SOBEL } FilterKind;

/* All zero means that none was given. */
typedef struct {
    bool has_border, has_bias, has_anchor;
    bool normalize, absolute, flip;
    Border border;
    double divisor, bias;
    int dilation, anchor_x, anchor_y;
    int kernel_width, kernel_height;
} Modifiers;

typedef struct {
    FilterKind kind;
    char *name; /* for messages: "--blur 3", "sharpen.txt" */
    int radius;
    double sigma, amount, threshold;
    KernelData kernel;
    Modifiers modifiers;
} Filter;

const char *border_name(Border border);
Border filter_border(const Filter *filter);
int filter_width(const Filter *filter);
int filter_height(const Filter *filter);

/* What can be refused, or remarked on, without an image. */
bool filter_check(const Filter *filter, const Notes *notes, Error *error);

#endif
