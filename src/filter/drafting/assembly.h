/* The functions that put a Convolution together, whatever its weights. */
#pragma once

#include "filter/filter.h"
#include "filter/pass.h"

typedef enum {
    RESULT_PICTURE, /* the input's type, clamped to its maxval */
    RESULT_DATA,    /* whole numbers if they are whole, else floats */
    RESULT_TYPED    /* `type`, clamped to its range */
} ResultKind;

/* What is asked of one convolution of a stage. */
typedef struct {
    const Filter *filter;
    Pass shape;        /* formats, window and sample_bound; the output's type is still open */
    ResultKind result; /* of the stage */
    SampleType type;
    bool in_doubles; /* f32 samples are summed and passed on as f64 */
    bool in_singles; /* the plan's result has no more digits than f32, so real sums of integers need none */
    /* The convolution is a term, and an ending makes the result. Its sums are then `sum_gain` times too
     * large, and have no bias or abs. */
    bool gives_sums;
    double magnification; /* the factor by which the ending magnifies the sums' errors, or 0 */
    bool weights_alpha;   /* the samples are colour times alpha, and the ending divides by alpha again */
    /* The ending subtracts or divides the sums, so they keep as many digits as 32 bits hold, or all their
     * digits. */
    bool keeps_digits, keeps_all_digits;
    bool skips_holes;       /* the ending divides by the weight of the valid samples, which may be small */
    bool has_faint_weights; /* a result may rest on tiny weights, so the weights must be real */
    Gaussian gaussian;      /* all zero for a filter that is built on no Gaussian */
    Depth depth;
    double *lines; /* a derivative's weights across, down and in depth, for each of its `parts` */
    int parts;
} LinearRequest;

static inline size_t request_line_length(const LinearRequest *request) {
    return (size_t)request->shape.width + (size_t)request->shape.height +
           (size_t)request->depth.window.height;
}

/* The answer to a LinearRequest. */
typedef struct {
    Convolution convolution;
    bool exact; /* no weight was rounded */
    int64_t sum_gain;
    int64_t magnitude; /* a bound on the size of an integer result */
} Linear;

/* Makes the weights of one convolution. The caller frees the convolution, even after a failure. */
typedef bool Weigher(const LinearRequest *request, Linear *linear, Error *error);

/* Whether a result that is not whole is kept as a float. */
bool wants_floats(const LinearRequest *request);

/* Whether real weights are summed as F32, and not as F64. */
bool sums_in_singles(const LinearRequest *request);

/* Whether sums too large to be exact may be rounded. A request for whole numbers gets an error instead. */
bool may_round(const LinearRequest *request, int64_t divisor);

void convolution_free(Convolution *convolution);

/* Free the copy even if this fails. */
bool convolution_copy(const Convolution *convolution, Convolution *copy, Error *error);

/* The sums that whole weights give for an image whose samples all equal `sample`. */
double convolution_flat_sum(const Convolution *convolution, int64_t sample);

bool refuse_large_sums(const LinearRequest *request, Error *error);

/* Fills in the bounds of a pass with whole weights. Returns false if its sums could overflow. */
bool measure_bounds(Pass *pass);

/* Makes `pass` give its whole sums, rounded to `dropped_bits` fewer bits, in the narrowest type that holds
 * them. Returns their bound. */
int64_t give_sums(Pass *pass, int dropped_bits, bool allow_u16);

/* Gives the last pass, whose whole sums are `divisor` times too large, its output type and finish. */
bool finish_sums(const LinearRequest *request, int64_t divisor, Pass *pass, Linear *linear);

/* Makes a first pass of real weights read floats, to which the stage's load converts any integers. */
void read_floats(Pass *pass);

void finish_reals(const LinearRequest *request, Pass *pass, Linear *linear);

bool may_split(const Pass *shape);

bool begin_dense(const Pass *shape, Convolution *convolution, Error *error);

/* Lays out the two passes and allocates their weights, whole or real. */
bool begin_split(const Pass *shape, bool whole, Convolution *convolution, Error *error);

void drop_split(Convolution *convolution);

void put_down_first(Convolution *convolution);

/* Makes the output of the first pass the input of the second. */
bool join_whole_passes(Convolution *convolution, int dropped_bits);

void join_real_passes(const LinearRequest *request, Linear *linear);
