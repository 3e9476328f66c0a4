#include "filter/pass.h"

#include "core/memory.h"
#include "filter/pointwise.h"

Rows pass_input_rows(const Pass *pass, int first, int count) {
    const int height = pass->in.height;
    int low = first - pass->top, high = low + count - 1 + (pass->height - 1) * pass->dilation;
    if (pass->border == BORDER_WRAP && high - low + 1 < height) {
        return (Rows){.first = border_index(low, height, BORDER_WRAP), .count = high - low + 1};
    }
    if (pass->border == BORDER_WRAP) {
        return (Rows){.count = height};
    }
    if (pass->border == BORDER_SYMMETRIC || pass->border == BORDER_REFLECT101) {
        const int reflected_low = -low, reflected_high = 2 * height - 2 - high;
        low = high >= height ? MIN(low, reflected_high) : low;
        high = MAX(high, reflected_low);
    }
    low = MAX(low, 0);
    return (Rows){.first = low, .count = MIN(high, height - 1) - low + 1};
}

Pointwise keep_alpha_step(const Convolution *convolution) {
    return (Pointwise){.operation = POINT_KEEP_ALPHA,
                       .source = first_pass(convolution)->in,
                       .out = last_pass(convolution)->out,
                       .source_x = convolution->alpha_x,
                       .source_y = convolution->alpha_y};
}
