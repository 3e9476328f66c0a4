#include "filter/drafting/fold.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "filter/weights.h"

enum { RUNNING_STEP_TAPS = 64 /* the taps that take as long as one step of running sums */ };

/* Taps first..first+kept-1 stay. */
typedef struct {
    Border border;
    int first, kept;
} Fold;

/* The period, the extent and the anchor are counted in taps. Weights that running sums could take are folded
 * only for a short image, since running sums cross the window just once for a whole line. */
static Fold fold_of(const Pass *pass, int axis, bool could_run) {
    const Border border = pass->border;
    const int side = axis ? pass->in.height : pass->in.width, count = axis ? pass->height : pass->width;
    const int dilation = pass->dilation, repeat = border_period(side, border);
    const int period = repeat / (int)gcd(repeat, dilation), extent = CEIL_DIV(side - 1, dilation) + 1,
              anchor = (axis ? pass->top : pass->left) / dilation;
    const int first = MAX(anchor - (period ? period : extent) + 1, 0);
    const int64_t kept = period ? period : MIN(anchor + extent, count) - first;
    const bool pays = count >= 2 * kept && !(could_run && kept * kept > (int64_t)RUNNING_STEP_TAPS * count);
    return pays ? (Fold){border, first, (int)kept} : (Fold){border, 0, count};
}

/* The kept tap that takes the place of `tap`, or -1. */
static int folded_tap(Fold fold, int tap) {
    const bool repeats = fold.border == BORDER_SYMMETRIC || fold.border == BORDER_REFLECT101;
    return border_index(tap - fold.first, fold.kept, repeats ? BORDER_WRAP : fold.border);
}

static void keep_taps(Fold fold, int axis, Pass *pass) {
    *(axis ? &pass->height : &pass->width) = fold.kept;
    *(axis ? &pass->top : &pass->left) -= fold.first * pass->dilation;
}

bool fold_line(Pass *shape, int axis, double *weights) {
    const Fold fold = fold_of(shape, axis, shape->dilation == 1);
    const int count = axis ? shape->height : shape->width;
    /* Both ends are added from the outside in, so that symmetric weights stay so. */
    for (int i = 0; fold.border != BORDER_ZERO && i < count - fold.kept; i++) {
        const int tap = i < fold.first ? i : count - 1 - (i - fold.first);
        weights[fold.first + folded_tap(fold, tap)] += weights[tap];
    }
    memmove(weights, weights + fold.first, (size_t)fold.kept * sizeof *weights);
    keep_taps(fold, axis, shape);
    return fold.kept < count;
}

/* An infinity under weights of both signs gives a NaN, which their sum would not. */
static bool could_hide_nan(const Pass *pass) {
    bool signs[2] = {false, false};
    for (size_t i = 0; sample_is_float(pass->in.type) && i < pass_weight_count(pass); i++) {
        signs[pass->real[i] < 0] |= pass->real[i] != 0;
    }
    return signs[0] && signs[1] && pass->border != BORDER_ZERO;
}

bool fold_pass(Pass *pass, Error *error) {
    const Fold across = fold_of(pass, 0, false), down = fold_of(pass, 1, false);
    const size_t count = (size_t)across.kept * (size_t)down.kept;
    if (pass->bank || count == pass_weight_count(pass) || could_hide_nan(pass)) {
        return true;
    }
    void *sums = allocate_zeroed(count, sizeof(int64_t), error);
    if (!sums) {
        return false;
    }
    Pass folded = *pass;
    folded.whole = pass->whole ? sums : NULL;
    folded.real = pass->whole ? NULL : sums;
    keep_taps(across, 0, &folded);
    keep_taps(down, 1, &folded);
    for (int i = 0; i < pass->width * pass->height; i++) {
        const int row = folded_tap(down, i / pass->width), column = folded_tap(across, i % pass->width);
        if (row >= 0 && column >= 0 && pass->whole) {
            folded.whole[row * folded.width + column] += pass->whole[i];
        } else if (row >= 0 && column >= 0) {
            folded.real[row * folded.width + column] += pass->real[i];
        }
    }
    for (size_t i = 0; folded.whole && i < count; i++) {
        folded.weight_bound = MAX(i ? folded.weight_bound : 0, llabs(folded.whole[i]));
    }
    free(pass->whole);
    free(pass->real);
    *pass = folded;
    return true;
}

bool fold_convolution(Convolution *convolution, Error *error) {
    return convolution->box || ((!convolution->has_dense || fold_pass(&convolution->dense, error)) &&
                                (!convolution->has_split || (fold_pass(&convolution->across, error) &&
                                                             fold_pass(&convolution->down, error))));
}
