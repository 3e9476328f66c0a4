/* A filter as the user asked for it, before it meets an image. */
#pragma once

#include "core/parse.h"
#include "filter/kernel.h"
#include "filter/pass.h"

enum { MAX_RADIUS = 4096, MAX_KERNEL_SPAN = 1 << 16 };

/* Printed weights seldom sum to just 1. Within this margin an opaque 8-bit pixel stays opaque. */
#define UNIT_SUM_MARGIN 1.5e-3

enum { AXES = 3 }; /* across, down and in depth, in that order */

/* The options that follow a filter and change it. All zero means that none was given. */
typedef struct {
    bool has_border, has_bias, has_anchor, has_sigma_y, has_radius_y, has_derivative;
    bool has_sigma_z, has_radius_z, has_anchor_z, has_order_z;
    bool normalize, absolute, flip;
    Border border;
    double divisor, bias, sigma_y, sigma_z;
    int dilation, anchor_x, anchor_y, anchor_z, radius_y, radius_z;
    int orders[AXES]; /* of the derivative */
    Size kernel_size;
} Modifiers;

/* The modifiers that not every kind of filter takes. */
enum {
    TAKES_SIGMA_Y = 1,
    TAKES_RADIUS_Y = 2,
    TAKES_DERIVATIVE = 4,
    TAKES_NORMALIZE = 8,
    TAKES_KERNEL_SIZE = 16,
    TAKES_SIGMA_Z = 32,
    TAKES_RADIUS_Z = 64,
    TAKES_SIGMAS = TAKES_SIGMA_Y | TAKES_SIGMA_Z
};

/* Which of those modifiers are given, as TAKES_ bits. modifiers_keep drops the others. */
unsigned modifiers_given(const Modifiers *modifiers);
void modifiers_keep(Modifiers *modifiers, unsigned mask);

/* Fails, naming one of the modifiers in `mask` and the filters that take it. */
bool modifiers_refuse(unsigned mask, const char *filter_name, Error *error);

typedef struct Filter Filter;
typedef struct Draft Draft;

/* The factors by which a filter adds its input and its Gaussians, before its divisor. */
typedef struct {
    double input, gaussians[2];
} Blend;

/* What a filter's convolutions multiply a flat image by, and whether it has no negative weight. */
typedef struct {
    double factor;
    bool is_nonnegative;
} Gain;

/* Each file in kinds/ defines one of these, and kinds/table.c lists them. */
typedef struct {
    Option option;
    Border default_border;
    /* Fills in the filter from the option's argument. */
    bool (*parse)(Filter *filter, const char *text, Error *error);
    /* NULL if the weights sum to zero, or if the filter is a blend, whose ending applies --divisor. */
    Gain (*gain)(const Filter *filter);
    /* Adds the load, the convolutions and the ending to a stage, with the help of draft.h. */
    bool (*build)(Draft *draft, Error *error);
    /* Refuses a senseless filter, and gives notes on a doubtful one. It may be NULL. */
    bool (*check)(const Filter *filter, const Notes *notes, Error *error);
    const char *explanation; /* how --explain says that it combines its terms; or NULL */
    /* NULL unless the filter blends its input and Gaussians. Those are averages whatever its modifiers, so
     * alpha can always weight them. */
    Blend (*blend)(const Filter *filter);
    bool is_difference; /* it subtracts such averages, so a flat image gives 0 whatever its Gain is */
    bool is_magnitude;  /* its result is never negative, though its weights are */
    unsigned takes;     /* TAKES_ bits */
} FilterKind;

extern const FilterKind box_filter, gaussian_filter;

const FilterKind *filter_kind_at(int index); /* NULL past the last */

struct Filter {
    const FilterKind *kind;
    char *name;           /* for messages: "--blur 3", "sharpen.txt" */
    int radius, radius_y; /* the second is set only for a Gaussian */
    int reach;            /* the radius in sigmas; 0 if `radius` gives it in pixels */
    double sigma, second_sigma, amount, threshold;
    char *kernel_source; /* a file, a name or numbers, from which the job reads `kernel` */
    KernelData kernel;   /* all zero in a filter that has a radius instead */
    Modifiers modifiers;
    bool in_volume; /* the job's layout has a depth, which boxes and Gaussians then span */
};

/* Free the new filter even if these fail. */
bool filter_parse(Filter *filter, const FilterKind *kind, const char *text, Error *error);
bool filter_copy(const Filter *filter, Filter *copy, Error *error);
void filter_free(Filter *filter);

/* A sampled Gaussian, along each axis. A sigma of 0 has a radius of 0. */
typedef struct {
    double sigmas[AXES];
    int radii[AXES];
} Gaussian;

enum { BLUR_REACH = 3, DERIVATIVE_REACH = 4 };

Gaussian filter_gaussian(const Filter *filter, int which); /* `which` is 1 for the second Gaussian of --dog */

const char *border_name(int border); /* NULL past the last */
Border filter_border(const Filter *filter);
int filter_width(const Filter *filter);
int filter_height(const Filter *filter);
int filter_depth(const Filter *filter);           /* 1 unless the filter reaches into other planes */
Window filter_window(const Filter *filter);       /* lies around the anchor, even under --border valid */
Window filter_depth_window(const Filter *filter); /* the same in depth, as one column whose rows are planes */

/* The pixels or planes that a filter reads before and after its own, along one axis. */
typedef struct {
    int before, after;
} Margins;

Margins filter_margins(const Filter *filter, int axis);

Gain filter_gain(const Filter *filter);
double filter_bias(const Filter *filter);
double filter_divisor(const Filter *filter); /* that of --divisor, else 1 */

/* Whether its sums are weighted means, or multiples of those, which can do without some samples. */
bool filter_averages(const Filter *filter);

/* The sum of a kernel's negative weights, as a share of the sum of all its weights. It is 0 for other
 * filters. */
double filter_negative_share(const Filter *filter);

/* What the whole filter, with its divisor, multiplies a flat image by. */
double filter_weight_sum(const Filter *filter);

/* Refuses the filter, or gives notes on it, as far as that needs no image. */
bool filter_check(const Filter *filter, const Notes *notes, Error *error);

/* ---- For the kinds ---- */

/* Refuses ImageMagick's RADIUSxSIGMA. The message suggests `option`, the sigma and then `rest`. */
bool filter_refuse_geometry(const Filter *filter, const char *text, const char *option, const char *rest,
                            Error *error);

bool filter_check_radius(const Filter *filter, Error *error);

/* Parses an option that takes just a positive sigma. */
bool filter_parse_sigma(Filter *filter, const char *text, int reach, Error *error);
