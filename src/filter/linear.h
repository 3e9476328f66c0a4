/* Turns a filter's weights into a Convolution for one sample type: exact where that is possible, quantised
 * once where it is not. */
#ifndef FILTER_LINEAR_H
#define FILTER_LINEAR_H

#include "filter/filter.h"
#include "filter/pass.h"

typedef enum {
    RESULT_PICTURE, /* the input's type, clamped to its maxval */
    RESULT_DATA,    /* whole numbers if they are whole, else floats */
    RESULT_TYPED    /* `type`, which is I32 or wider */
} ResultKind;

typedef struct {
    const Filter *filter;
    Pass shape;        /* formats, window and sample_bound; the output's type is still open */
    ResultKind result; /* of the stage */
    SampleType type;
    bool in_doubles; /* f32 samples are summed and passed on as f64 */
    bool gives_sums; /* to a pointwise step that makes the result: times `sum_gain`, without bias or abs */
    double magnification; /* of the sums' errors by that step, or 0 */
    bool weights_alpha;   /* the samples are colour times alpha, and the step divides by alpha again */
} LinearRequest;

typedef struct {
    Convolution convolution;
    bool exact;
    int64_t sum_gain;
    int64_t magnitude; /* bound on an integer result */
} Linear;

/* For a box, a kernel, a Gaussian, or the Gaussian inside an unsharp mask. */
bool linear_build(const LinearRequest *request, Linear *linear, Error *error);

/* Whether a result that is not whole is kept as a float. */
bool wants_floats(const LinearRequest *request);

void convolution_free(Convolution *convolution);

/* Sets the range that `out` can hold. */
void finish_set_range(Finish *finish, const ImageFormat *out);

#endif
