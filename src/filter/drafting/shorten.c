#include "filter/drafting/shorten.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "filter/weights.h"

enum { RUNNING_STEP_TAPS = 64 /* the taps that take as long as one step of running sums */ };

/* Of `count` taps, first..first+kept-1 stay. The period is that of the border, in taps, or 0. */
typedef struct {
    Border border;
    int count, first, kept, period;
} Cut;

/* Weights that running sums could take are shortened only for a short image, since running sums cross the
 * window just once for a whole line. To keep signs apart, two taps stay for each sample that several taps
 * read. */
static Cut choose_cut(const Pass *pass, int axis, bool could_run, bool keeps_signs) {
    const int side = axis ? pass->in.height : pass->in.width, count = axis ? pass->height : pass->width;
    const int repeat = border_period(side, pass->border),
              anchor = (axis ? pass->top : pass->left) / pass->dilation;
    const int period = repeat / (int)gcd(repeat, pass->dilation),
              extent = CEIL_DIV(side - 1, pass->dilation) + 1;
    const int reach = period ? period * (1 + keeps_signs) : keeps_signs ? MAX(extent, 2) + 1 : extent;
    const int first = MAX(anchor - reach + 1, 0);
    const int64_t kept = period ? reach : MIN(anchor + reach, count) - first;
    const bool pays = count >= 2 * kept && !(could_run && kept * kept > (int64_t)RUNNING_STEP_TAPS * count);
    return (Cut){pass->border, count, pays ? first : 0, pays ? (int)kept : count, period};
}

/* The kept tap that takes the place of `tap`, or -1. */
static int kept_tap(Cut cut, int tap) {
    return border_index(tap - cut.first, cut.kept, cut.period ? BORDER_WRAP : cut.border);
}

/* Where signs are kept apart: the other kept tap that reads the same samples, or else `tap` itself. */
static int twin_tap(Cut cut, int tap) {
    return cut.period                                                ? (tap + cut.period) % cut.kept
           : tap < 2 && cut.first > 0                                ? 1 - tap
           : tap >= cut.kept - 2 && cut.first + cut.kept < cut.count ? 2 * cut.kept - 3 - tap
                                                                     : tap;
}

static void keep_taps(Cut cut, int axis, Pass *pass) {
    *(axis ? &pass->height : &pass->width) = cut.kept;
    *(axis ? &pass->top : &pass->left) -= cut.first * pass->dilation;
}

bool shorten_line(Pass *shape, int axis, double *weights, bool is_antisymmetric) {
    const Cut cut = choose_cut(shape, axis, shape->dilation == 1 && !is_antisymmetric, is_antisymmetric);
    if (is_antisymmetric && (cut.period || 2 * cut.first + cut.kept != cut.count)) {
        return false;
    }
    /* Both ends are added from the outside in, so that mirrored weights stay so. */
    for (int i = 0; cut.border != BORDER_ZERO && i < cut.count - cut.kept; i++) {
        const int tap = i < cut.first ? i : cut.count - 1 - (i - cut.first);
        weights[cut.first + kept_tap(cut, tap)] += weights[tap];
    }
    memmove(weights, weights + cut.first, (size_t)cut.kept * sizeof *weights);
    keep_taps(cut, axis, shape);
    return cut.kept < cut.count;
}

/* An infinity under weights of both signs gives a NaN, which their sum would not. */
static bool could_hide_nan(const Pass *pass) {
    bool signs[2] = {false, false};
    for (size_t i = 0; pass->real && i < pass_weight_count(pass); i++) {
        signs[pass->real[i] < 0] |= pass->real[i] != 0;
    }
    return signs[0] && signs[1] && pass->border != BORDER_ZERO;
}

/* Of two twins, the later takes the negative weights. If all have one sign, the twins share them, since a
 * weight of 0 would make a NaN of an infinity too. */
static void add_up_reals(Cut cut, bool keeps_signs, const double *from, double *to, ptrdiff_t stride) {
    for (int tap = 0; tap < cut.count; tap++) {
        const int kept = kept_tap(cut, tap), twin = keeps_signs ? twin_tap(cut, kept) : kept;
        if (kept >= 0) {
            to[(from[tap * stride] < 0 ? MAX(kept, twin) : MIN(kept, twin)) * stride] += from[tap * stride];
        }
    }
    for (int tap = 0; keeps_signs && tap < cut.kept; tap++) {
        double *own = &to[tap * stride], *twin = &to[twin_tap(cut, tap) * stride];
        if (*own == 0) {
            *own = *twin /= 2;
        }
    }
}

static bool shorten_axis(Pass *pass, int axis, Error *error) {
    const bool keeps_signs = could_hide_nan(pass);
    const Cut cut = choose_cut(pass, axis, false, keeps_signs);
    if (pass->bank || cut.kept == cut.count) {
        return true;
    }
    const ptrdiff_t lines = axis ? pass->width : pass->height, stride = axis ? pass->width : 1;
    void *sums = allocate_zeroed((size_t)lines * (size_t)cut.kept, sizeof(int64_t), error);
    if (!sums) {
        return false;
    }
    for (ptrdiff_t line = 0; line < lines; line++) {
        const ptrdiff_t from = axis ? line : line * cut.count, to = axis ? line : line * cut.kept;
        if (pass->real) {
            add_up_reals(cut, keeps_signs, pass->real + from, (double *)sums + to, stride);
        }
        for (int tap = 0; pass->whole && tap < cut.count; tap++) {
            if (kept_tap(cut, tap) >= 0) {
                ((int64_t *)sums)[to + kept_tap(cut, tap) * stride] += pass->whole[from + tap * stride];
            }
        }
    }
    const bool is_whole = pass->whole;
    free(pass->whole);
    free(pass->real);
    pass->whole = is_whole ? sums : NULL;
    pass->real = is_whole ? NULL : sums;
    keep_taps(cut, axis, pass);
    for (size_t i = 0; is_whole && i < pass_weight_count(pass); i++) {
        pass->weight_bound = MAX(i ? pass->weight_bound : 0, llabs(pass->whole[i]));
    }
    return true;
}

bool shorten_pass(Pass *pass, Error *error) {
    return shorten_axis(pass, 0, error) && shorten_axis(pass, 1, error);
}

bool shorten_convolution(Convolution *convolution, Error *error) {
    return convolution->box || ((!convolution->has_dense || shorten_pass(&convolution->dense, error)) &&
                                (!convolution->has_split || (shorten_pass(&convolution->across, error) &&
                                                             shorten_pass(&convolution->down, error))));
}
