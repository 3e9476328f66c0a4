#include "filter/pass.h"

#include "core/memory.h"

Rows window_input_rows(Window window, int height, int first, int count) {
    int low = first - window.top, high = low + count - 1 + (window.height - 1) * window.dilation;
    if (window.border == BORDER_WRAP && high - low + 1 < height) {
        return (Rows){.first = border_index(low, height, BORDER_WRAP), .count = high - low + 1};
    }
    if (window.border == BORDER_WRAP) {
        return (Rows){.count = height};
    }
    if (window.border == BORDER_SYMMETRIC || window.border == BORDER_REFLECT101) {
        const int reflected_low = -low, reflected_high = 2 * height - 2 - high;
        low = high >= height ? MIN(low, reflected_high) : low;
        high = MAX(high, reflected_low);
    }
    low = MAX(low, 0);
    return (Rows){.first = low, .count = MIN(high, height - 1) - low + 1};
}

Window pass_window(const Pass *pass) {
    return (Window){pass->width, pass->height, pass->left, pass->top, pass->dilation, pass->border};
}

Rows pass_input_rows(const Pass *pass, int first, int count) {
    return window_input_rows(pass_window(pass), pass->in.height, first, count);
}

Planes depth_input_planes(const Depth *depth, Planes out) {
    const Rows rows = window_input_rows(depth->window, depth->in, out.first, out.count);
    const bool wraps = rows.first + rows.count > depth->in;
    return (Planes){.first = wraps ? 0 : rows.first, .count = wraps ? depth->in : rows.count};
}
