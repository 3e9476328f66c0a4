/* The rows of a band that lie one dilation apart, which share input rows as neighbours otherwise would. */
#pragma once

#include "cpu/algorithms/algorithm.h"

typedef struct {
    const Pass *pass;
    const CpuBand *band;
    int first, count; /* the first as an index into the band */
} Phase;

static inline Phase make_phase(const Pass *pass, const CpuBand *band, int first) {
    return (Phase){pass, band, first, CEIL_DIV(band->out->count - first, pass->dilation)};
}

/* The input row that is `index` dilations below the phase's first; `zeros` past the last that it reads. */
static inline const uint8_t *phase_input(const Phase *phase, int index, const uint8_t *zeros) {
    const Pass *pass = phase->pass;
    if (index >= phase->count + pass->height - 1) {
        return zeros;
    }
    const int y = phase->band->out->first + phase->first - pass->top + index * pass->dilation;
    return bordered_row(pass, phase->band->in, y, zeros);
}

/* The band's row that is the phase's row `index`. */
static inline int phase_row(const Phase *phase, int index) {
    return phase->first + index * phase->pass->dilation;
}
