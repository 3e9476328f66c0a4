/* The library's options. One row gives imgconv_set its name, the command its parsing, and --help its text. */
#include <ctype.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "api/calls.h"
#include "backend/table.h"
#include "codec/text/number.h"
#include "core/machine.h"

enum { MAX_REPEAT = 1000000, MAX_DEVICE = 63, MIN_BLOCK = 4, MAX_BLOCK = 32 };

static const double MAX_BIAS = 1e12;

typedef struct {
    Job *job;
    Modifiers *modifiers; /* the last filter's, or the job's `common` before any filter */
    const struct Row *row;
    void *member; /* what the row's `offset` points at */
    const char *name, *value;
    Error *error;
} Setting;

typedef struct Row {
    OptionGroup group;
    Option option;
    bool (*set)(const Setting *setting);
    size_t offset; /* locates the member to set: in the Modifiers for a modifier, and else in the job */
    int low, high;
    const char *backend; /* the back end that the option is short for */
} Row;

static bool set_flag(const Setting *s) {
    return *(bool *)s->member = true;
}

static bool set_int(const Setting *s) {
    return parse_int(s->name, s->value, s->row->low, s->row->high, s->member, s->error);
}

static bool set_size(const Setting *s) {
    Size *size = s->member;
    return parse_size(s->name, s->value, s->row->high, &size->width, &size->height, s->error);
}

static bool set_border(const Setting *s) {
    if (strcasecmp(s->value, "mirror") == 0 || strcasecmp(s->value, "reflect") == 0) {
        return FAIL_CALL(s->error,
                         "--border %s means opposite things in other tools; say symmetric (ba|abcd) or "
                         "reflect101 (cb|abcd)",
                         s->value);
    }
    int index;
    if (!parse_choice(s->name, s->value, border_name, &index, s->error)) {
        return false;
    }
    s->modifiers->border = (Border)index;
    return s->modifiers->has_border = true;
}

static bool set_divisor(const Setting *s) {
    double divisor;
    if (!parse_numbers(s->value, 1, &divisor) || !isnormal(divisor)) {
        return FAIL_CALL(s->error, "--divisor takes a number other than 0, not '%s'", s->value);
    }
    s->modifiers->divisor = divisor;
    return true;
}

static bool set_bias(const Setting *s) {
    double bias;
    if (!parse_numbers(s->value, 1, &bias) || fabs(bias) > MAX_BIAS) {
        return FAIL_CALL(s->error, "--bias takes a number from -%g to %g, not '%s'", MAX_BIAS, MAX_BIAS,
                         s->value);
    }
    s->modifiers->bias = bias;
    return s->modifiers->has_bias = true;
}

/* Parses X,Y or X,Y,Z, each a whole number up to `most`. Returns how many there are, or 0. */
static int parse_axes(const char *text, int most, int values[AXES]) {
    double numbers[AXES] = {0};
    int count = parse_numbers(text, AXES, numbers);
    for (int axis = 0; axis < AXES; axis++) {
        count = count >= 2 && is_whole_between(numbers[axis], 0, most) ? count : 0;
        values[axis] = count ? (int)numbers[axis] : 0;
    }
    return count;
}

static bool set_anchor(const Setting *s) {
    int anchor[AXES];
    const int count = parse_axes(s->value, MAX_SIDE, anchor);
    if (!count) {
        return FAIL_CALL(s->error,
                         "--anchor takes X,Y, a column and a row of the kernel from 0, or X,Y,Z, not '%s'",
                         s->value);
    }
    s->modifiers->anchor_x = anchor[0];
    s->modifiers->anchor_y = anchor[1];
    s->modifiers->anchor_z = anchor[2];
    s->modifiers->has_anchor_z = count == AXES;
    return s->modifiers->has_anchor = true;
}

static bool set_sigma(const Setting *s) {
    double sigma;
    if (!parse_numbers(s->value, 1, &sigma) || sigma < 0) {
        return FAIL_CALL(s->error, "--%s takes a positive number or 0, not '%s'", s->name, s->value);
    }
    *(double *)s->member = sigma;
    return true;
}

static bool set_sigma_y(const Setting *s) {
    return set_sigma(s) && (s->modifiers->has_sigma_y = true);
}

static bool set_sigma_z(const Setting *s) {
    return set_sigma(s) && (s->modifiers->has_sigma_z = true);
}

static bool set_radius_y(const Setting *s) {
    return set_int(s) && (s->modifiers->has_radius_y = true);
}

static bool set_radius_z(const Setting *s) {
    return set_int(s) && (s->modifiers->has_radius_z = true);
}

static bool set_derivative(const Setting *s) {
    int orders[AXES];
    const int count = parse_axes(s->value, 2, orders);
    if (!count) {
        return FAIL_CALL(s->error,
                         "--derivative takes X,Y or X,Y,Z, how often to differentiate along each axis, from "
                         "0 to 2, not '%s'",
                         s->value);
    }
    memcpy(s->modifiers->orders, orders, sizeof orders);
    s->modifiers->has_order_z = count == AXES;
    return s->modifiers->has_derivative = true;
}

static bool set_no_data(const Setting *s) {
    Number value = {0};
    const bool is_none = strcasecmp(s->value, "none") == 0;
    const char *rest = is_none ? "" : number_parse(s->value, '.', &value);
    if (!rest || *rest) {
        return FAIL_CALL(s->error, "--nodata takes a number, nan or none, not '%s'", s->value);
    }
    s->job->no_data = value.real;
    s->job->has_no_data = !is_none;
    s->job->prepared = false;
    return s->job->chose_no_data = true;
}

static bool set_fill(const Setting *s) {
    s->job->prepared = false;
    return set_flag(s);
}

static bool set_format(const Setting *s) {
    const FileFormat *format = format_named(s->value + (s->value[0] == '.'));
    if (!format || !format->encoder) {
        return FAIL_CALL(
            s->error, "--format %s is not a format that can be written; 'imgconv info' lists them", s->value);
    }
    s->job->format = format;
    return true;
}

static bool set_type(const Setting *s) {
    return parse_sample_type(s->name, s->value, &s->job->type, s->error) && (s->job->has_type = true);
}

static const char *alpha_name(int index) {
    static const char *const names[] = {"auto", "weighted", "keep", "independent", NULL};
    return names[index];
}

static bool set_alpha(const Setting *s) {
    int index = (int)s->job->alpha;
    const bool known = parse_choice(s->name, s->value, alpha_name, &index, s->error);
    s->job->alpha = (AlphaMode)index;
    return known;
}

static bool set_layout(const Setting *s) {
    static const char *const layouts[] = {"hwc", "chw", "hw", "dhw", "dhwc", "dchw", "cdhw"};
    const char *axes = s->value + (tolower((unsigned char)*s->value) == 'n');
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (strcasecmp(axes, layouts[i]) == 0) {
            snprintf(s->job->layout, sizeof s->job->layout, "%s%s", axes == s->value ? "" : "n", layouts[i]);
            s->job->prepared = false;
            return true;
        }
    }
    return FAIL_CALL(
        s->error,
        "--layout takes hw, hwc, chw, dhw, dhwc, dchw or cdhw, each with or without a leading n, not '%s'",
        s->value);
}

static const char *backend_name(int index) {
    return backend_at(index) ? backend_at(index)->name : NULL;
}

static bool set_backend(const Setting *s) {
    int index;
    return parse_choice(s->name, s->value ? s->value : s->row->backend, backend_name, &index, s->error) &&
           (s->job->backend.backend = backend_at(index));
}

static bool set_block(const Setting *s) {
    return set_int(s) && (s->job->chose_block = true);
}

static bool set_unit(const Setting *s) {
    if (!*s->value) {
        return FAIL_CALL(s->error, "--hdu takes a unit's number or its name");
    }
    char *unit = copy_text(s->value, s->error);
    if (unit) {
        free(s->job->unit);
        s->job->unit = unit;
    }
    return unit != NULL;
}

static bool set_max_memory(const Setting *s) {
    return parse_bytes(s->name, s->value, &s->job->max_memory, s->error);
}

#define JOB(member) .offset = offsetof(Job, member)
#define MODIFIER(member) .offset = offsetof(Modifiers, member)

static char backend_list[256];

/* The filters' rows are in filter/kinds. */
static const Row rows[] = {
    {GROUP_MODIFIERS,
     {"border", 0, "MODE",
      "what lies beyond the edge: zero (black), replicate (the edge pixel), symmetric (mirrored, "
      "ba|abc), reflect101 (mirrored, cb|abc), wrap (the opposite side), "
      "valid (no padding, so the result shrinks) or ignore (average only the pixels inside); "
      "default zero for -b and -k, else replicate"},
     .set = set_border},
    {GROUP_MODIFIERS,
     {"normalize", 0, NULL, "divide a kernel by the sum of its weights"},
     set_flag,
     MODIFIER(normalize)},
    {GROUP_MODIFIERS,
     {"divisor", 0, "D", "divide the result by D; with --blur, D replaces the box's area"},
     .set = set_divisor},
    {GROUP_MODIFIERS, {"abs", 0, NULL, "take the result's absolute value"}, set_flag, MODIFIER(absolute)},
    {GROUP_MODIFIERS, {"bias", 0, "B", "add B to the result, last of all"}, .set = set_bias},
    {GROUP_MODIFIERS,
     {"flip", 0, NULL, "turn the kernel 180 degrees (true convolution)"},
     set_flag,
     MODIFIER(flip)},
    {GROUP_MODIFIERS,
     {"dilation", 0, "N", "space the weights N pixels apart"},
     set_int,
     MODIFIER(dilation),
     1,
     MAX_KERNEL_SPAN},
    {GROUP_MODIFIERS,
     {"anchor", 0, "X,Y[,Z]",
      "the kernel's column and row (from 0) that lie over the output pixel; default the middle"},
     .set = set_anchor},
    {GROUP_MODIFIERS,
     {"kernel-size", 0, "WxH", "width and height of a kernel given as a flat list"},
     set_size,
     MODIFIER(kernel_size),
     1,
     MAX_KERNEL_LINE},
    {GROUP_MODIFIERS,
     {"sigma-y", 0, "S", "vertical sigma of a Gaussian filter; 0 blurs only horizontally"},
     set_sigma_y,
     MODIFIER(sigma_y)},
    {GROUP_MODIFIERS,
     {"sigma-z", 0, "S", "sigma of a Gaussian filter across a stack's planes"},
     set_sigma_z,
     MODIFIER(sigma_z)},
    {GROUP_MODIFIERS,
     {"radius-y", 0, "N", "vertical radius of --blur"},
     set_radius_y,
     MODIFIER(radius_y),
     0,
     MAX_RADIUS},
    {GROUP_MODIFIERS,
     {"radius-z", 0, "N", "radius of --blur across a stack's planes"},
     set_radius_z,
     MODIFIER(radius_z),
     0,
     MAX_RADIUS},
    {GROUP_MODIFIERS,
     {"derivative", 0, "X,Y[,Z]", "differentiate --gaussian 0, 1 or 2 times along each axis"},
     .set = set_derivative},

    {GROUP_VALUES,
     {"alpha", 0, "MODE",
      "how to treat transparency: auto (default; weighted for blurs, --unsharp, --dog and "
      "--highpass, else keep), weighted (colours count by their opacity), keep (alpha stays "
      "unchanged) or independent (alpha is filtered like a colour)"},
     .set = set_alpha},
    {GROUP_VALUES,
     {"nodata", 0, "V", "the value that marks missing samples (a number, nan, none); default the file's"},
     .set = set_no_data},
    {GROUP_VALUES,
     {"fill", 0, NULL, "fill missing samples with the average around them"},
     set_fill,
     JOB(fills)},
    {GROUP_VALUES,
     {"linear", 0, NULL, "filter sRGB pictures in linear light"},
     set_flag,
     JOB(in_linear_light)},
    {GROUP_VALUES, {"unrounded", 0, NULL, "do not round or clamp between filters"}, set_flag, JOB(unrounded)},

    {GROUP_OUTPUT, {"format", 0, "EXT", "output format; default by the output's name"}, .set = set_format},
    {GROUP_OUTPUT,
     {"type", 0, "TYPE", "output sample type: u8, u16, i16, i32, i64, f16, bf16, f32 or f64"},
     .set = set_type},
    {GROUP_OUTPUT,
     {"no-rescale", 0, NULL, "with --type u8 or u16, clamp values instead of rescaling them"},
     set_flag,
     JOB(no_rescale)},
    {GROUP_OUTPUT,
     {"quality", 0, "Q", "JPEG and WebP quality, 1 to 100; default like the input's"},
     set_int,
     JOB(quality),
     1,
     100},
    {GROUP_OUTPUT,
     {"compression", 0, "L", "PNG, TIFF and lossless WebP compression, 0 to 9"},
     set_int,
     JOB(compression),
     0,
     9},
    {GROUP_OUTPUT,
     {"strip", 0, NULL, "drop metadata, except the colour space, no-data value and FITS's BUNIT"},
     set_flag,
     JOB(strips)},
    {GROUP_OUTPUT, {"hdu", 0, "N", "which FITS unit to filter, by number (from 0) or name"}, .set = set_unit},
    {GROUP_OUTPUT,
     {"layout", 0, "AXES",
      "axis order of .npy arrays, such as hwc, chw, nhw, dhw (Height, Width, Channels, Number of "
      "images, Depth); d makes blurs three-dimensional"},
     .set = set_layout},
    {GROUP_OUTPUT,
     {"size", 0, "WxH", "width and height of an input matrix given as a flat list"},
     set_size,
     JOB(matrix_size),
     1,
     MAX_SIDE},
    {GROUP_OUTPUT,
     {"crop", 0, "WxH", "keep only the result's top-left WxH pixels"},
     set_size,
     JOB(crop),
     1,
     MAX_SIDE},

    {GROUP_PLACE, {"backend", 0, "NAME", backend_list}, .set = set_backend},
    {GROUP_PLACE, {"cpu", 0, NULL, "run on the CPU"}, set_backend, .backend = "cpu"},
    {GROUP_PLACE,
     {"gpu", 0, NULL, "run on the GPU, with its fastest algorithm"},
     set_backend,
     .backend = "gpu"},
    {GROUP_PLACE,
     {"shared", 0, NULL, "run on the GPU with shared memory (gpu-shared)"},
     set_backend,
     .backend = "gpu-shared"},
    {GROUP_PLACE,
     {"no-shared", 0, NULL, "run on the GPU without shared memory (gpu-global)"},
     set_backend,
     .backend = "gpu-global"},
    {GROUP_PLACE,
     {"no-fallback", 0, NULL, "fail if the GPU cannot run, instead of using the CPU"},
     set_flag,
     JOB(no_fallback)},
    {GROUP_PLACE, {"threads", 0, "N", "CPU threads; default all"}, set_int, JOB(threads), 1, MAX_THREADS},
    {GROUP_PLACE,
     {"block", 0, "N", "N x N threads per GPU block, 4 to 32; default 16; most tuned kernels ignore it"},
     set_block,
     JOB(backend.block),
     MIN_BLOCK,
     MAX_BLOCK},
    {GROUP_PLACE, {"device", 0, "N", "GPU number; default 0"}, set_int, JOB(backend.device), 0, MAX_DEVICE},
    {GROUP_PLACE,
     {"max-memory", 0, "SIZE", "memory limit, such as 2G; default 75% of the machine's"},
     .set = set_max_memory},

    {GROUP_CHECKS,
     {"verify", 0, NULL, "check the result against the slow reference code"},
     set_flag,
     JOB(verify)},
    {GROUP_CHECKS,
     {"checksum", 0, NULL, "print the sum of the result's samples; write no file unless -o is given"},
     set_flag,
     JOB(checksum)},
    {GROUP_CHECKS,
     {"repeat", 0, "N", "filter N times and report the median time"},
     set_int,
     JOB(repeat),
     1,
     MAX_REPEAT},
};

int tool_list_options(OptionGroup group, Option *list, int room) {
    char names[sizeof backend_list - 32];
    list_choices(backend_name, names, sizeof names);
    snprintf(backend_list, sizeof backend_list, "where to run: %s; default auto", names);
    int count = 0;
    for (; group == GROUP_FILTERS && count < room && filter_kind_at(count); count++) {
        list[count] = filter_kind_at(count)->option;
    }
    for (size_t i = 0; i < COUNT_OF(rows) && count < room; i++) {
        if (rows[i].group == group) {
            list[count++] = rows[i].option;
        }
    }
    return count;
}

static bool add_filter(Job *job, const FilterKind *kind, const char *value, Error *error) {
    if (job->filter_count == MAX_FILTERS) {
        return FAIL_CALL(error, "more than the limit of %d filters", MAX_FILTERS);
    }
    Filter *filter = &job->filters[job->filter_count];
    if (!filter_parse(filter, kind, value, error)) {
        filter_free(filter);
        return false;
    }
    filter->modifiers = job->common;
    modifiers_keep(&filter->modifiers, kind->takes);
    job->filter_count++;
    job->prepared = false;
    return true;
}

static bool check_value(const Option *option, const char *value, Error *error) {
    return !option->argument == !value ||
           FAIL_CALL(error, "--%s %s", option->name, value ? "takes no value" : "needs a value");
}

static bool check_may_change(const Job *job, const char *name, Error *error) {
    const char *obstacle = job->calls > 1 ? "is running" : job->plans ? "has plans" : NULL;
    return !obstacle || FAIL_CALL(error, "--%s cannot be set while the job %s", name, obstacle);
}

static bool apply(Job *job, const char *name, const char *value, Error *error) {
    cache_clear(job);
    for (int i = 0; filter_kind_at(i); i++) {
        const FilterKind *kind = filter_kind_at(i);
        if (strcmp(name, kind->option.name) == 0) {
            return check_value(&kind->option, value, error) && add_filter(job, kind, value, error);
        }
    }
    Modifiers *modifiers = job->filter_count ? &job->filters[job->filter_count - 1].modifiers : &job->common;
    for (const Row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (strcmp(name, row->option.name) == 0) {
            const bool modifies = row->group == GROUP_MODIFIERS;
            char *member = (modifies ? (char *)modifiers : (char *)job) + row->offset;
            job->prepared = job->prepared && !modifies;
            return check_value(&row->option, value, error) &&
                   row->set(&(Setting){job, modifiers, row, member, name, value, error});
        }
    }
    return FAIL_CALL(error, "there is no option --%s", name);
}

imgconv_status imgconv_set(imgconv_job *job, const char *name, const char *value, imgconv_error *error) {
    Error failure;
    const bool applied = job_enter(job, &failure) && REQUIRE(name, &failure) &&
                         check_may_change(job, name, &failure) && apply(job, name, value, &failure);
    return job_leave(job, applied, &failure, error);
}

imgconv_status imgconv_set_kernel(imgconv_job *job, const double *weights, int axes, const int *shape,
                                  imgconv_error *error) {
    static const char name[] = "the kernel";
    Error failure;
    KernelData kernel = {0};
    const bool added = job_enter(job, &failure) && REQUIRE(weights, &failure) && REQUIRE(shape, &failure) &&
                       check_may_change(job, "kernel", &failure) &&
                       kernel_copy(name, weights, axes, shape, &kernel, &failure) &&
                       apply(job, "kernel", name, &failure);
    if (added) {
        Filter *filter = &job->filters[job->filter_count - 1];
        free(filter->kernel_source);
        filter->kernel_source = NULL;
        filter->kernel = kernel;
    } else {
        free(kernel.weights);
    }
    return job_leave(job, added, &failure, error);
}
