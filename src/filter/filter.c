#include "filter/filter.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"

bool filter_parse(Filter *filter, const FilterKind *kind, const char *text, Error *error) {
    *filter = (Filter){.kind = kind};
    filter->name = format_text(error, "--%s%s%.900s", kind->option.name, text ? " " : "", text ? text : "");
    return filter->name && kind->parse(filter, text, error);
}

void filter_free(Filter *filter) {
    free(filter->name);
    free(filter->kernel_source);
    free(filter->kernel.weights);
}

const char *border_name(int border) {
    static const char *const names[] = {"zero", "replicate", "symmetric", "reflect101",
                                        "wrap", "valid",     NULL};
    return names[border];
}

Border filter_border(const Filter *filter) {
    return filter->modifiers.has_border ? filter->modifiers.border : filter->kind->default_border;
}

int filter_width(const Filter *filter) {
    return filter->kernel.weights ? filter->kernel.width : 2 * filter->radius + 1;
}

int filter_height(const Filter *filter) {
    return filter->kernel.weights ? filter->kernel.height : 2 * filter->radius + 1;
}

static int anchor_on_axis(const Filter *filter, int given, int from_file, int side) {
    if (filter->modifiers.has_anchor) {
        return given;
    }
    if (filter->kernel.weights && from_file >= 0) {
        return filter->modifiers.flip ? side - 1 - from_file : from_file;
    }
    return side / 2;
}

Window filter_window(const Filter *filter) {
    const Modifiers *modifiers = &filter->modifiers;
    const int width = filter_width(filter), height = filter_height(filter),
              dilation = MAX(modifiers->dilation, 1);
    return (Window){width,
                    height,
                    dilation * anchor_on_axis(filter, modifiers->anchor_x, filter->kernel.anchor_x, width),
                    dilation * anchor_on_axis(filter, modifiers->anchor_y, filter->kernel.anchor_y, height),
                    dilation,
                    filter_border(filter)};
}

double filter_bias(const Filter *filter) {
    return filter->modifiers.has_bias ? filter->modifiers.bias : filter->kernel.bias;
}

double filter_divisor(const Filter *filter) {
    return filter->modifiers.divisor != 0 ? filter->modifiers.divisor : 1;
}

bool filter_check(const Filter *filter, const Notes *notes, Error *error) {
    const Modifiers *modifiers = &filter->modifiers;
    const int width = filter_width(filter), height = filter_height(filter);
    if (MAX(filter->kernel.width, filter->kernel.height) > MAX_KERNEL_SIDE) {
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
    if (filter->kind->remark) {
        filter->kind->remark(filter, notes);
    }
    return true;
}

bool filter_refuse_geometry(const Filter *filter, const char *text, const char *option, const char *rest,
                            Error *error) {
    static const char decimal[] = "0123456789.";
    const int radius_length = (int)strspn(text, decimal);
    const char *x = text + radius_length;
    const int sigma_length = *x == 'x' || *x == 'X' ? (int)strspn(x + 1, decimal) : 0;
    /* ImageMagick takes a radius of 0 for "choose one". */
    const bool has_radius = strcmp(option, "gaussian") == 0 && (int)strspn(text, "0.") < radius_length;
    return sigma_length == 0 ||
           FAIL_CALL(error, "--%s does not take ImageMagick's RADIUSxSIGMA; for '%s' say --%s %.*s%s%.*s%s",
                     filter->kind->option.name, text, option, sigma_length, x + 1, has_radius ? "," : "",
                     has_radius ? radius_length : 0, text, rest);
}

bool filter_set_radius(Filter *filter, double radius, Error *error) {
    filter->radius = (int)MIN(radius, MAX_RADIUS);
    return radius <= MAX_RADIUS ||
           FAIL_CALL(error, "%s has a radius over the limit of %d", filter->name, MAX_RADIUS);
}

void filter_remark_zero_sum(const Filter *filter, const Notes *notes) {
    if (filter->modifiers.normalize) {
        note(notes, "%s: the weights sum to zero, so --normalize leaves them as they are", filter->name);
    }
}
