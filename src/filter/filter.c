#include "filter/filter.h"

#include "core/memory.h"
#include "filter/weights.h"

const char *border_name(Border border) {
    static const char *const names[] = {"zero", "replicate", "symmetric", "reflect101", "wrap", "valid"};
    return names[border];
}

Border filter_border(const Filter *filter) {
    if (filter->modifiers.has_border) {
        return filter->modifiers.border;
    }
    return filter->kind == FILTER_BOX || filter->kind == FILTER_KERNEL ? BORDER_ZERO : BORDER_REPLICATE;
}

int filter_width(const Filter *filter) {
    return filter->kind == FILTER_KERNEL ? filter->kernel.width : 2 * filter->radius + 1;
}

int filter_height(const Filter *filter) {
    return filter->kind == FILTER_KERNEL ? filter->kernel.height : 2 * filter->radius + 1;
}

bool filter_check(const Filter *filter, const Notes *notes, Error *error) {
    const Modifiers *modifiers = &filter->modifiers;
    const int width = filter_width(filter), height = filter_height(filter);
    if (filter->kind == FILTER_KERNEL && MAX(width, height) > MAX_KERNEL_SIDE) {
        return FAIL(error, "%s: a %dx%d kernel is over the limit of %dx%d", filter->name, width, height,
                    MAX_KERNEL_SIDE, MAX_KERNEL_SIDE);
    }
    if (modifiers->has_anchor && (modifiers->anchor_x >= width || modifiers->anchor_y >= height)) {
        return FAIL_CALL(error, "--anchor %d,%d lies outside the %dx%d kernel of %s; it counts from 0,0",
                         modifiers->anchor_x, modifiers->anchor_y, width, height, filter->name);
    }
    if ((int64_t)(MAX(width, height) - 1) * modifiers->dilation > MAX_KERNEL_SPAN) {
        return FAIL_CALL(error, "--dilation %d spreads %s over more than the limit of %d pixels",
                         modifiers->dilation, filter->name, MAX_KERNEL_SPAN);
    }
    if (filter->kind == FILTER_GAUSSIAN && filter->radius <= filter->sigma) {
        note(notes,
             "%s: a radius of %d cuts off so much of the bell that it is nearly a box; the order is "
             "SIGMA,RADIUS",
             filter->name, filter->radius);
    }
    const bool zero_sum = filter->kind == FILTER_SOBEL ||
                          (filter->kind == FILTER_KERNEL && kernel_sums_to_zero(&filter->kernel));
    if (modifiers->normalize && zero_sum) {
        note(notes, "%s: the weights sum to zero, so --normalize leaves them as they are", filter->name);
    }
    return true;
}
