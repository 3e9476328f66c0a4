#include "filter/stage.h"

Rows stage_input_rows(const Stage *stage, Rows out) {
    const int height = stage->in.height, wrapped = out.first + out.count - stage->out.height;
    if (wrapped <= 0 || stage->window.border == BORDER_WRAP) {
        return window_input_rows(stage->window, height, out.first, out.count);
    }
    const Rows bottom = window_input_rows(stage->window, height, out.first, out.count - wrapped);
    const int count = bottom.count + window_input_rows(stage->window, height, 0, wrapped).count;
    return count < height ? (Rows){.first = bottom.first, .count = count} : (Rows){.count = height};
}

Pointwise keep_alpha_step(const Convolution *convolution) {
    return (Pointwise){.operation = POINT_KEEP_ALPHA,
                       .source = first_pass(convolution)->in,
                       .out = last_pass(convolution)->out,
                       .source_x = convolution->alpha_x,
                       .source_y = convolution->alpha_y};
}
