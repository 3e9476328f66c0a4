/* A filter as the user asked for it, before it meets an image. */
#pragma once

#include "core/parse.h"
#include "filter/kernel.h"
#include "filter/pass.h"

enum { MAX_RADIUS = 4096, MAX_KERNEL_SIDE = 1023, MAX_KERNEL_SPAN = 1 << 16 };

/* All zero means that none was given. */
typedef struct {
    bool has_border, has_bias, has_anchor;
    bool normalize, absolute, flip;
    Border border;
    double divisor, bias;
    int dilation, anchor_x, anchor_y;
    Size kernel_size;
} Modifiers;

typedef struct Filter Filter;
typedef struct Draft Draft;

/* Each file in kinds/ defines one of these, and kinds/table.c lists them. */
typedef struct {
    Option option;
    Border default_border;
    /* Fills in the filter from the option's argument. */
    bool (*parse)(Filter *filter, const char *text, Error *error);
    /* What a flat image is multiplied by, and whether no weight is negative. */
    double (*gain)(const Filter *filter, bool *nonnegative);
    /* Adds the convolutions and the steps around them to a stage, with the help of draft.h. */
    bool (*build)(Draft *draft, Error *error);
    /* These may be NULL. The first gives notes on a doubtful filter, the second lines for --explain. */
    void (*remark)(const Filter *filter, const Notes *notes);
    void (*explain)(const Filter *filter, const Notes *out);
    /* Its convolutions are averages whatever its modifiers, so alpha can always weight them. */
    bool always_averages;
} FilterKind;

const FilterKind *filter_kind_at(int index); /* NULL past the last */

struct Filter {
    const FilterKind *kind;
    char *name; /* for messages: "--blur 3", "sharpen.txt" */
    int radius;
    double sigma, amount, threshold;
    char *kernel_source; /* a file, a name or numbers, from which the job reads `kernel` */
    KernelData kernel;   /* all zero in a filter that has a radius instead */
    Modifiers modifiers;
};

/* Free the filter even if this fails. */
bool filter_parse(Filter *filter, const FilterKind *kind, const char *text, Error *error);
void filter_free(Filter *filter);

const char *border_name(int border); /* NULL past the last */
Border filter_border(const Filter *filter);
int filter_width(const Filter *filter);
int filter_height(const Filter *filter);
Window filter_window(const Filter *filter); /* around its anchor, whatever the border */
double filter_bias(const Filter *filter);
double filter_divisor(const Filter *filter); /* that of --divisor, else 1 */

/* What can be refused, or remarked on, without an image. */
bool filter_check(const Filter *filter, const Notes *notes, Error *error);

/* ---- For the kinds ---- */

/* Refuses ImageMagick's RADIUSxSIGMA. The message suggests `option`, the sigma and then `rest`. */
bool filter_refuse_geometry(const Filter *filter, const char *text, const char *option, const char *rest,
                            Error *error);

bool filter_set_radius(Filter *filter, double radius, Error *error);
void filter_remark_zero_sum(const Filter *filter, const Notes *notes);
