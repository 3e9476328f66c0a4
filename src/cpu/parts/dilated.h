/* The rows of a band that lie one dilation apart. They share input rows as neighbouring rows do without a
 * dilation, so the algorithms filter a band as `dilation` such sets, one after another. */
#pragma once

#include "cpu/algorithm.h"

typedef struct {
    const Pass *pass;
    const CpuBand *band;
    int first, count; /* `first` counts from the band's first row */
} DilatedRows;

static inline DilatedRows dilated_rows(const Pass *pass, const CpuBand *band, int first) {
    return (DilatedRows){pass, band, first, CEIL_DIV(band->out->count - first, row_dilation(pass))};
}

/* The band's row that is the set's row `index`. */
static inline int dilated_row(const DilatedRows *dilated, int index) {
    return dilated->first + index * row_dilation(dilated->pass);
}

/* The set's output row `index` from `sample` on. Past the last row it gives the last, for prefetching. */
static inline uint8_t *dilated_output(const DilatedRows *dilated, int index, size_t sample) {
    return band_output(dilated->band, dilated_row(dilated, MIN(index, dilated->count - 1)), sample);
}

/* The input row under the top tap of the set's row `index`. It is `zeros` beyond a zero border, and past the
 * last row that the set reads. */
static inline const uint8_t *dilated_input(const DilatedRows *dilated, int index, const uint8_t *zeros) {
    const Pass *pass = dilated->pass;
    if (index >= dilated->count + pass->height - 1) {
        return zeros;
    }
    const int y = dilated->band->out->first + dilated_row(dilated, index) - pass->top;
    return bordered_row(pass, dilated->band->in, y, zeros);
}
