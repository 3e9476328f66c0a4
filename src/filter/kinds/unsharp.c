/* --unsharp: adds to the input a multiple of its difference from a Gaussian blur. */
#include "filter/drafting/draft.h"
#include "filter/inexact/inexact.h"

static bool parse(Filter *filter, const char *text, Error *error) {
    if (!filter_refuse_geometry(filter, text, "unsharp", "[,AMOUNT[,THRESHOLD]]", error)) {
        return false;
    }
    double numbers[3] = {0, 1, 0};
    if (parse_numbers(text, 3, numbers) == 0 || numbers[0] < 0 || numbers[2] < 0) {
        return FAIL_CALL(error, "--unsharp takes SIGMA[,AMOUNT[,THRESHOLD]], such as 1.5,0.8, not '%s'",
                         text);
    }
    filter->sigma = numbers[0];
    filter->amount = numbers[1];
    filter->threshold = numbers[2];
    filter->reach = BLUR_REACH;
    return filter_check_radius(filter, error);
}

static bool build(Draft *draft, Error *error) {
    const Filter *filter = draft->stage->filter;
    draft->request.magnification = fabs(filter->amount / filter_divisor(filter));
    if (!draft_sums(draft, weigh_blur, error)) {
        return false;
    }
    Ending *ending = draft_ending(draft, END_UNSHARP);
    /* Bytes are sharpened in whole numbers, which moves no result by more than 1/64 of a level. */
    const bool in_words = ending->source.type == IMGCONV_U8 && ending->sum_type == IMGCONV_U16 &&
                          !ending->weights_alpha && fabs(ending->finish.real_divisor) >= 1;
    ending->unsharp.amount =
        in_words ? ldexp(floor(ldexp(filter->amount, AMOUNT_BITS) + 0.5), -AMOUNT_BITS) : filter->amount;
    ending->unsharp.threshold = filter->threshold;
    return true;
}

static Blend blend(const Filter *filter) {
    return (Blend){1 + filter->amount, {-filter->amount}};
}

const FilterKind unsharp_filter = {{"unsharp", 0, "SIGMA[,AMOUNT[,THRESHOLD]]",
                                    "sharpen: add AMOUNT (default 1) times the difference from a Gaussian "
                                    "blur, where that difference reaches THRESHOLD (default 0)"},
                                   BORDER_REPLICATE,
                                   parse,
                                   .build = build,
                                   .blend = blend,
                                   .takes = TAKES_SIGMAS};
