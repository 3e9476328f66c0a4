#include "cpu/algorithms/paired_taps.h"

#include <stdlib.h>

#include "cpu/algorithms/finisher.h"

/* A wider kernel would waste too much, since every strip interleaves the samples beside it again. */
enum { WIDEST_REACH = 2048 };

static uint32_t weight_at(const Pass *pass, int row, int column) {
    const bool inside = row >= 0 && row < pass->height && column < pass->width;
    return inside ? (uint16_t)pass->whole[(size_t)row * (size_t)pass->width + (size_t)column] : 0;
}

static bool suits_pairs(const Pass *pass) {
    return pass->whole && !pass->bank && sample_size(pass->in.type) <= 2 && pass->sum_bound < INT_SUM_LIMIT &&
           pass->weight_bound <= INT16_MAX && column_reach(pass) <= WIDEST_REACH;
}

/* For `products` dot products into each vector of sums, in rows that are rounded up to `grain`. */
static double nanoseconds(const Pass *pass, const InstructionSet *set, double products, size_t grain) {
    const Finisher finisher = choose_finisher(pass, IMGCONV_I32);
    const size_t samples = row_samples(&pass->out), summed = ROUND_UP(samples, grain);
    return (products * set->paired_nanoseconds * 4 / set->vector_bytes +
            finisher_nanoseconds(&finisher, set)) *
           (double)summed / (double)samples;
}

/* Counts the pairs that have a weight, and lists them in `taps` if that is given. */
static size_t list_pairs(const Pass *pass, PairedTaps *taps) {
    size_t count = 0;
    for (TapPlace place = {0, 0}; place.row <= pass->height / 2; place.row++) {
        for (place.column = 0; place.column < pass->width; place.column++) {
            uint32_t weights[2];
            for (int r = 0; r < 2; r++) {
                const int row = 2 * place.row - r;
                weights[r] = weight_at(pass, row, place.column) | weight_at(pass, row + 1, place.column)
                                                                      << 16;
            }
            if (!weights[0] && !weights[1]) {
                continue;
            }
            for (size_t r = 0; taps && r < 2; r++) {
                taps->places[count] = place;
                taps->weights[2 * count + r] = weights[r];
            }
            count++;
        }
    }
    return count;
}

double paired_nanoseconds(const Pass *pass, const InstructionSet *set) {
    return suits_pairs(pass) ? nanoseconds(pass, set, (double)list_pairs(pass, NULL) + CLEAR_AND_STORE, GRAIN)
                             : INFINITY;
}

bool pack_paired_taps(PairedTaps *taps, const Pass *pass, Error *error) {
    taps->pass = pass;
    taps->finisher = choose_finisher(pass, IMGCONV_I32);
    taps->count = list_pairs(pass, NULL);
    taps->bias = (uint32_t)word_bias(pass);
    taps->places = allocate(taps->count + 1, sizeof *taps->places, error);
    taps->weights = allocate(taps->count + 1, 2 * sizeof *taps->weights, error);
    if (!taps->places || !taps->weights) {
        return false;
    }
    list_pairs(pass, taps);
    return true;
}

void release_paired_taps(PairedTaps *taps) {
    free(taps->places);
    free(taps->weights);
}

/* The weights of the lane that lies `offset` samples into a window. */
static uint32_t weights_across(const Pass *pass, size_t offset) {
    const int column = (int)(offset / column_step(pass));
    return offset % (2 * column_step(pass))
               ? 0
               : weight_at(pass, 0, column) | weight_at(pass, 0, column + 1) << 16;
}

/* Counts the loads that feed just these groups, and lists them in `loads` if that is given. */
static size_t list_loads(const Pass *pass, const InstructionSet *set, int groups, AcrossLoad *loads) {
    const size_t group = ACROSS_GROUP_VECTORS * (size_t)set->vector_bytes / 4;
    size_t count = 0;
    for (size_t offset = 0; offset <= column_reach(pass) + group; offset++) {
        const AcrossLoad load = {
            (uint32_t)(4 * offset),
            {weights_across(pass, offset), offset < group ? 0 : weights_across(pass, offset - group)}};
        if (((load.weights[0] ? FEEDS_FIRST : 0) | (load.weights[1] ? FEEDS_SECOND : 0)) != groups) {
            continue;
        }
        if (loads) {
            loads[count] = load;
        }
        count++;
    }
    return count;
}

double across_nanoseconds(const Pass *pass, const InstructionSet *set) {
    /* Beyond a zero border the intermediate image is zero, so a row of zeros must give zeros. */
    const bool only_rounds = !pass->finish.absolute && pass->finish.offset < pass->finish.divisor;
    if (!suits_pairs(pass) || !only_rounds || choose_finisher(pass, IMGCONV_I32).method != FINISH_SHIFT) {
        return INFINITY;
    }
    const double products = LONE_PRODUCT * (double)list_loads(pass, set, FEEDS_FIRST, NULL) +
                            (double)list_loads(pass, set, FEEDS_BOTH, NULL);
    return nanoseconds(pass, set, products + STORE_ACROSS, ACROSS_GRAIN);
}

bool pack_across_taps(AcrossTaps *taps, const Pass *pass, const InstructionSet *set, Error *error) {
    taps->loads = allocate((size_t)pass->width + 1, sizeof *taps->loads, error);
    if (!taps->loads) {
        return false;
    }
    taps->span = (AcrossSpan){.loads = taps->loads,
                              .bias = (uint32_t)(word_bias(pass) + pass->finish.offset),
                              .shift = choose_finisher(pass, IMGCONV_I32).shift,
                              .high = (uint16_t)pass->finish.high,
                              .out = pass->out.type};
    size_t *ends = taps->span.run_ends;
    for (int groups = FEEDS_FIRST; groups <= FEEDS_BOTH; groups++) {
        ends[groups] = ends[groups - 1] + list_loads(pass, set, groups, taps->loads + ends[groups - 1]);
    }
    return true;
}

void release_across_taps(AcrossTaps *taps) {
    free(taps->loads);
}
