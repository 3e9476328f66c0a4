/* The definition of one output sample of a pass. */
#pragma once

#include "filter/pass.h"

/* For a pass of one row or one column: the sample of `channel` that lies under `tap`. */
SHARED_INLINE double sample_under(const Pass *pass, const Rows *in, int x, int y, int channel, int tap) {
    const int a = pass->width == 1 ? tap : 0, b = tap - a;
    const int v = border_index(y - pass->top + a * pass->dilation, pass->in.height, pass->border);
    const int u = border_index(x - pass->left + b * pass->dilation, pass->in.width, pass->border);
    return u < 0 || v < 0 ? 0
                          : load_real(row_at(in, v, pass->in.height), pass->in.type,
                                      (size_t)u * pass->in.channels + channel);
}

SHARED_INLINE double antisymmetric_sum(const Pass *pass, const Rows *in, int x, int y, int channel) {
    const int last = pass->width * pass->height - 1;
    double before = 0, after = 0;
    for (int tap = 0; tap <= last / 2; tap++) {
        before += pass->real[tap] * sample_under(pass, in, x, y, channel, tap);
        after += pass->real[tap] * sample_under(pass, in, x, y, channel, last - tap);
    }
    return before - after;
}

SHARED_INLINE void plain_sum(const Pass *pass, const Rows *in, uint8_t *out_row, int x, int y, int channel) {
    const int planes = pass->bank ? pass->in.channels : 1;
    size_t tap = pass->bank ? (size_t)channel * planes * pass->height * pass->width : 0;
    int64_t whole_sum = 0;
    double real_sum = pass->is_antisymmetric ? antisymmetric_sum(pass, in, x, y, channel) : 0;
    for (int plane = 0; plane < planes && !pass->is_antisymmetric; plane++) {
        for (int a = 0; a < pass->height; a++) {
            const int v = border_index(y - pass->top + a * pass->dilation, pass->in.height, pass->border);
            for (int b = 0; b < pass->width; b++, tap++) {
                const int u = border_index(x - pass->left + b * pass->dilation, pass->in.width, pass->border);
                if (u < 0 || v < 0) {
                    continue;
                }
                const uint8_t *row = row_at(in, v, pass->in.height);
                const size_t i = (size_t)u * pass->in.channels + (pass->bank ? plane : channel);
                if (pass->whole) {
                    whole_sum += pass->whole[tap] * load_whole(row, pass->in.type, i);
                } else {
                    real_sum += pass->real[tap] * load_real(row, pass->in.type, i);
                }
            }
        }
    }
    const size_t i = (size_t)x * pass->out.channels + channel;
    if (sample_is_float(pass->out.type)) {
        store_real(out_row, pass->out.type, i,
                   finish_real(&pass->finish, pass->whole ? (double)whole_sum : real_sum));
    } else {
        store_whole(out_row, pass->out.type, i, finish_whole(&pass->finish, whole_sum));
    }
}
