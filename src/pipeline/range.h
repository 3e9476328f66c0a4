/* The range of a result on its way into unsigned samples, and what to say if it does not suit them. */
#pragma once

#include <pthread.h>

#include "backend/host_rows.h"

typedef struct {
    double low, high;              /* the least and greatest finite value, if `count` is not 0 */
    long long count, below, above; /* these count all values, and those beyond the watch's limits */
    bool has_fractions;            /* some value between -2 and 2 is not whole */
} Range;

typedef struct {
    int row_interval;   /* one row in this many is looked at; 0 for none */
    double least, most; /* values count as `below` and `above` beyond these */
    pthread_mutex_t lock;
    Range range;
} RangeWatch;

/* Adds rows to the range, on any thread. Alpha, NaN and samples of `mark`, which may be NULL, do not count.
 */
void range_watch_rows(RangeWatch *watch, const InstructionSet *set, const ImageFormat *format,
                      const double *mark, const Rows *rows);

Range range_join(Range a, Range b);

/* Whether a range that was watched with the limits of 8 bits needs 16, and does not just overshoot. */
bool range_wants_16_bits(const Range *range);

/* Fails if the scale is plainly wrong for `stored`, and says how to mend it. Mild clamping gets a note. */
bool range_check(const Range *range, const ImageFormat *stored, const Notes *notes, Error *error);
