/* The planner: which weights count as exact, how the others are quantised, and which rows a band needs. */
#include <string.h>

#include "check.h"
#include "core/memory.h"
#include "filter/plan.h"
#include "filter/weights.h"

enum { TALLEST = 24, LONGEST_CHAIN = 3 };

static bool is_fraction(double value, int64_t numerator, int64_t denominator) {
    int64_t top, bottom;
    return as_fraction(value, &top, &bottom) && top == numerator && bottom == denominator;
}

static void decimals_become_fractions_again(void) {
    CHECK(is_fraction(0, 0, 1));
    CHECK(is_fraction(0.1, 1, 10));
    CHECK(is_fraction(-1.0 / 9, -1, 9));
    CHECK(is_fraction(290.0 / 194, 145, 97));
    CHECK(is_fraction(0x1p60, (int64_t)1 << 60, 1));
    CHECK(!as_fraction(1e300, &(int64_t){0}, &(int64_t){0}));
    CHECK(!as_fraction(1e-300, &(int64_t){0}, &(int64_t){0}));
}

static void weights_share_one_positive_divisor(void) {
    int64_t whole[3], divisor;
    CHECK(weights_as_whole((double[]){0.5, 1.0 / 3, -0.25}, 3, -2, false, whole, &divisor) &&
          whole[0] == -6 && whole[1] == -4 && whole[2] == 3 && divisor == 24);
    CHECK(weights_as_whole((double[]){0.2, 0.4, 0.2}, 3, 1, true, whole, &divisor) && whole[0] == 1 &&
          whole[1] == 2 && divisor == 4);
    CHECK(!weights_as_whole((double[]){0.123456789, 0.5, 0}, 3, 1, false, whole, &divisor));
}

static void separable_weights_are_found(void) {
    int64_t across[3], down[2];
    CHECK(weights_split_whole((int64_t[]){0, -2, 4, 0, 3, -6}, 3, 2, across, down) && across[0] == 0 &&
          across[1] == 1 && across[2] == -2 && down[0] == -2 && down[1] == 3);
    CHECK(!weights_split_whole((int64_t[]){0, -2, 4, 0, 3, -7}, 3, 2, across, down));
}

static void gaussians_match_libm_and_keep_their_sum(void) {
    static double weights[2 * MAX_RADIUS + 1];
    static int64_t whole[COUNT_OF(weights)];
    const double sigmas[] = {0.05, 0.5, 1.7, 30, 1365};
    for (size_t s = 0; s < COUNT_OF(sigmas); s++) {
        const int radius = (int)ceil(3 * sigmas[s]), count = 2 * radius + 1;
        weights_gaussian(sigmas[s], radius, weights);
        weights_quantise(weights, (size_t)count, 0x1p15, whole);
        int64_t sum = 0;
        double worst = 0;
        for (int i = 0; i < count; i++) {
            const double expected = exp(-pow((i - radius) / sigmas[s], 2) / 2);
            worst = MAX(worst, fabs(weights[i] / weights[radius] / expected - 1));
            sum += whole[i];
        }
        CHECK(worst < 1e-13 && sum == 1 << 15);
    }
}

static Filter random_box(uint64_t *state) {
    Filter filter = {.kind = filter_kind_at(0), .name = "box", .radius = random_between(state, 0, 3)};
    filter.modifiers = (Modifiers){.has_border = true, .has_anchor = true};
    filter.modifiers.border = (Border)random_between(state, BORDER_ZERO, BORDER_VALID);
    filter.modifiers.anchor_y = random_between(state, 0, 2 * filter.radius);
    filter.modifiers.dilation = random_between(state, 1, 3);
    return filter;
}

/* Replaces the rows wanted of a stage by the rows that their taps touch, one by one. */
static void trace_back(const Stage *stage, bool wanted[TALLEST]) {
    const Modifiers *given = &stage->filter->modifiers;
    const int anchor = given->border == BORDER_VALID ? 0 : given->anchor_y;
    bool touched[TALLEST] = {0};
    for (int y = 0; y < stage->out.height; y++) {
        for (int tap = 0; wanted[y] && tap <= 2 * stage->filter->radius; tap++) {
            const int row =
                border_index(y + (tap - anchor) * given->dilation, stage->in.height, given->border);
            if (row >= 0) {
                touched[row] = true;
            }
        }
    }
    memcpy(wanted, touched, sizeof touched);
}

static bool band_holds_its_rows(const Plan *plan, Rows out) {
    bool wanted[TALLEST] = {0}, held = true;
    memset(wanted + out.first, true, (size_t)out.count);
    for (int i = plan->count - 1; i >= 0; i--) {
        trace_back(&plan->stages[i], wanted);
        const Rows in = plan_input_rows(plan, i, out);
        const int height = plan->stages[i].in.height;
        held = held && in.first >= 0 && in.first < height && in.count <= height;
        for (int y = 0; y < height; y++) {
            held = held && (!wanted[y] || (y - in.first + height) % height < in.count);
        }
    }
    return held;
}

static void bands_hold_every_row_that_they_read(void) {
    uint64_t state = 1;
    int planned = 0;
    for (int job = 0; job < 20000; job++) {
        Filter filters[LONGEST_CHAIN];
        const int count = random_between(&state, 1, LONGEST_CHAIN);
        for (int i = 0; i < count; i++) {
            filters[i] = random_box(&state);
        }
        const ImageFormat format = {64, random_between(&state, 1, TALLEST), 1, IMGCONV_U8, 255, false};
        Plan plan;
        Error error;
        if (!plan_create(&plan, filters, count, &format, 0, &(PlanOptions){0}, &error)) {
            CHECK(strstr(error.message, "leaves nothing"));
            continue;
        }
        Rows out = {.first = random_between(&state, 0, plan.out.height - 1)};
        const int rest = plan.out.height - out.first;
        out.count = random_between(&state, 1, job % 2 ? 1 : rest);
        const bool held = CHECK(band_holds_its_rows(&plan, out));
        plan_free(&plan);
        planned++;
        if (!held) {
            printf("in job %d\n", job);
            return;
        }
    }
    CHECK(planned > 10000);
}

int main(void) {
    RUN(decimals_become_fractions_again);
    RUN(weights_share_one_positive_divisor);
    RUN(separable_weights_are_found);
    RUN(gaussians_match_libm_and_keep_their_sum);
    RUN(bands_hold_every_row_that_they_read);
    return check_summary();
}
