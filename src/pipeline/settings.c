/* imgconv_set: filters, modifiers and options by name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/parse.h"
#include "core/threads.h"
#include "pipeline/job.h"

enum { MAX_REPEAT = 1000000, MAX_DEVICE = 63, MIN_BLOCK = 4, MAX_BLOCK = 32, SHOWN_INLINE_KERNEL = 40 };

static const double MAX_BIAS = 1e12;

typedef struct {
    Job *job;
    const char *name, *value;
    Error *error;
} Setting;

static bool set_int(const Setting *s, int low, int high, int *value) {
    return parse_int(s->name, s->value, low, high, value, s->error);
}

static bool is_whole(double value, int low, int high) {
    return value >= low && value <= high && value == floor(value);
}

/* ---- Filters ---- */

static bool add_filter(const Setting *s, Filter filter) {
    Job *job = s->job;
    if (job->filter_count == MAX_FILTERS) {
        return FAIL_CALL(s->error, "more than the limit of %d filters", MAX_FILTERS);
    }
    char name[1024];
    if (filter.kind != FILTER_KERNEL) {
        snprintf(name, sizeof name, "--%s%s%s", s->name, s->value ? " " : "", s->value ? s->value : "");
    } else if (strpbrk(s->value, ";\n")) {
        const int shown = (int)MIN(strcspn(s->value, "\n"), SHOWN_INLINE_KERNEL);
        snprintf(name, sizeof name, "-k '%.*s%s'", shown, s->value, s->value[shown] ? "..." : "");
    } else {
        snprintf(name, sizeof name, "%.300s", s->value);
    }
    char *source = NULL;
    if ((filter.kind == FILTER_KERNEL && !(source = copy_text(s->value, s->error))) ||
        !(filter.name = copy_text(name, s->error))) {
        free(source);
        return false;
    }
    filter.modifiers = job->common;
    job->kernel_sources[job->filter_count] = source;
    job->filters[job->filter_count++] = filter;
    return true;
}

/* Refuses ImageMagick's RADIUSxSIGMA, in which a radius of 0 means "choose one", and gives our spelling. */
static bool check_not_geometry(const Setting *s) {
    static const char decimal[] = "0123456789.";
    const int radius_length = (int)strspn(s->value, decimal);
    const char *x = s->value + radius_length;
    const int sigma_length = *x == 'x' || *x == 'X' ? (int)strspn(x + 1, decimal) : 0;
    if (sigma_length == 0) {
        return true;
    }
    const bool is_unsharp = strcmp(s->name, "unsharp") == 0;
    const bool has_radius = !is_unsharp && (int)strspn(s->value, "0.") < radius_length;
    return FAIL_CALL(s->error,
                     "--%s does not take ImageMagick's RADIUSxSIGMA; for '%s' say --%s %.*s%s%.*s%s", s->name,
                     s->value, is_unsharp ? "unsharp" : "gaussian", sigma_length, x + 1,
                     has_radius ? "," : "", has_radius ? radius_length : 0, s->value,
                     is_unsharp                     ? "[,AMOUNT[,THRESHOLD]]"
                     : strcmp(s->name, "blur") == 0 ? ", or give a box its radius alone: --blur 1 is 3x3"
                                                    : "");
}

static bool set_blur(const Setting *s) {
    Filter filter = {.kind = FILTER_BOX};
    return check_not_geometry(s) && set_int(s, 0, MAX_RADIUS, &filter.radius) && add_filter(s, filter);
}

static bool set_kernel(const Setting *s) {
    return add_filter(s, (Filter){.kind = FILTER_KERNEL});
}

static bool set_sobel(const Setting *s) {
    return add_filter(s, (Filter){.kind = FILTER_SOBEL, .radius = 1});
}

static bool add_gaussian(const Setting *s, Filter filter, double radius) {
    if (radius > MAX_RADIUS) {
        return FAIL_CALL(s->error, "--%s %s has a radius over the limit of %d", s->name, s->value,
                         MAX_RADIUS);
    }
    filter.radius = (int)radius;
    return add_filter(s, filter);
}

static bool set_gaussian(const Setting *s) {
    if (!check_not_geometry(s)) {
        return false;
    }
    double numbers[2];
    const int count = parse_numbers(s->value, 2, numbers);
    if (count == 0 || numbers[0] <= 0 || (count == 2 && !is_whole(numbers[1], 0, INT32_MAX))) {
        return FAIL_CALL(s->error,
                         "--gaussian takes SIGMA[,RADIUS], a positive number and a whole one, not '%s'",
                         s->value);
    }
    return add_gaussian(s, (Filter){.kind = FILTER_GAUSSIAN, .sigma = numbers[0]},
                        count == 2 ? numbers[1] : ceil(3 * numbers[0]));
}

static bool set_unsharp(const Setting *s) {
    if (!check_not_geometry(s)) {
        return false;
    }
    double numbers[3] = {0, 1, 0};
    if (parse_numbers(s->value, 3, numbers) == 0 || numbers[0] <= 0 || numbers[2] < 0) {
        return FAIL_CALL(s->error, "--unsharp takes SIGMA[,AMOUNT[,THRESHOLD]], such as 1.5,0.8, not '%s'",
                         s->value);
    }
    const Filter filter = {
        .kind = FILTER_UNSHARP, .sigma = numbers[0], .amount = numbers[1], .threshold = numbers[2]};
    return add_gaussian(s, filter, ceil(3 * numbers[0]));
}

/* ---- Modifiers ---- */

static Modifiers *modifiers(const Setting *s) {
    return s->job->filter_count ? &s->job->filters[s->job->filter_count - 1].modifiers : &s->job->common;
}

static bool set_border(const Setting *s) {
    if (strcasecmp(s->value, "mirror") == 0 || strcasecmp(s->value, "reflect") == 0) {
        return FAIL_CALL(s->error,
                         "--border %s means opposite things in other tools; say symmetric (ba|abcd) or "
                         "reflect101 (cb|abcd)",
                         s->value);
    }
    const char *names[BORDER_VALID + 1];
    for (Border border = 0; border <= BORDER_VALID; border++) {
        names[border] = border_name(border);
    }
    int index;
    if (!parse_choice(s->name, s->value, names, COUNT_OF(names), &index, s->error)) {
        return false;
    }
    modifiers(s)->border = (Border)index;
    return modifiers(s)->has_border = true;
}

static bool set_normalize(const Setting *s) {
    return modifiers(s)->normalize = true;
}

static bool set_abs(const Setting *s) {
    return modifiers(s)->absolute = true;
}

static bool set_flip(const Setting *s) {
    return modifiers(s)->flip = true;
}

static bool set_divisor(const Setting *s) {
    double divisor;
    if (!parse_numbers(s->value, 1, &divisor) || !isnormal(divisor)) {
        return FAIL_CALL(s->error, "--divisor takes a number other than 0, not '%s'", s->value);
    }
    modifiers(s)->divisor = divisor;
    return true;
}

static bool set_bias(const Setting *s) {
    double bias;
    if (!parse_numbers(s->value, 1, &bias) || fabs(bias) > MAX_BIAS) {
        return FAIL_CALL(s->error, "--bias takes a number from -%g to %g, not '%s'", MAX_BIAS, MAX_BIAS,
                         s->value);
    }
    modifiers(s)->bias = bias;
    return modifiers(s)->has_bias = true;
}

static bool set_dilation(const Setting *s) {
    return set_int(s, 1, MAX_KERNEL_SPAN, &modifiers(s)->dilation);
}

static bool set_anchor(const Setting *s) {
    double anchor[2];
    if (parse_numbers(s->value, 2, anchor) != 2 || !is_whole(anchor[0], 0, MAX_SIDE) ||
        !is_whole(anchor[1], 0, MAX_SIDE)) {
        return FAIL_CALL(s->error, "--anchor takes X,Y, a column and a row of the kernel from 0, not '%s'",
                         s->value);
    }
    modifiers(s)->anchor_x = (int)anchor[0];
    modifiers(s)->anchor_y = (int)anchor[1];
    return modifiers(s)->has_anchor = true;
}

static bool set_kernel_size(const Setting *s) {
    return parse_size(s->name, s->value, MAX_KERNEL_SIDE, &modifiers(s)->kernel_width,
                      &modifiers(s)->kernel_height, s->error);
}

/* ---- Options ---- */

static bool set_format(const Setting *s) {
    const FileFormat *format = format_named(s->value + (s->value[0] == '.'));
    if (!format || !format_is_writable(format)) {
        return FAIL_CALL(
            s->error, "--format %s is not a format that can be written; 'imgconv info' lists them", s->value);
    }
    s->job->format = format;
    return true;
}

static bool set_type(const Setting *s) {
    return parse_sample_type(s->name, s->value, &s->job->type, s->error) && (s->job->has_type = true);
}

static bool set_alpha(const Setting *s) {
    static const char *const names[] = {"auto", "weighted", "keep", "independent"};
    int index;
    if (!parse_choice(s->name, s->value, names, COUNT_OF(names), &index, s->error)) {
        return false;
    }
    s->job->alpha = (AlphaMode)index;
    return true;
}

static bool set_backend(const Setting *s) {
    const char *names[BACKEND_COUNT];
    for (Backend backend = 0; backend < BACKEND_COUNT; backend++) {
        names[backend] = backend_name(backend);
    }
    int index;
    if (!parse_choice(s->name, s->value, names, BACKEND_COUNT, &index, s->error)) {
        return false;
    }
    s->job->backend.backend = (Backend)index;
    return true;
}

static bool set_quality(const Setting *s) {
    return set_int(s, 1, 100, &s->job->quality);
}

static bool set_compression(const Setting *s) {
    return set_int(s, 0, 9, &s->job->compression);
}

static bool set_size(const Setting *s) {
    return parse_size(s->name, s->value, MAX_SIDE, &s->job->matrix_width, &s->job->matrix_height, s->error);
}

static bool set_crop(const Setting *s) {
    return parse_size(s->name, s->value, MAX_SIDE, &s->job->crop_width, &s->job->crop_height, s->error);
}

static bool set_no_fallback(const Setting *s) {
    return s->job->no_fallback = true;
}

static bool set_threads(const Setting *s) {
    return set_int(s, 1, MAX_THREADS, &s->job->threads);
}

static bool set_block(const Setting *s) {
    return set_int(s, MIN_BLOCK, MAX_BLOCK, &s->job->backend.block);
}

static bool set_device(const Setting *s) {
    return set_int(s, 0, MAX_DEVICE, &s->job->backend.device);
}

static bool set_verify(const Setting *s) {
    return s->job->verify = true;
}

static bool set_checksum(const Setting *s) {
    return s->job->checksum = true;
}

static bool set_repeat(const Setting *s) {
    return set_int(s, 1, MAX_REPEAT, &s->job->repeat);
}

static bool set_max_memory(const Setting *s) {
    return parse_bytes(s->name, s->value, &s->job->max_memory, s->error);
}

static const struct {
    const char *name;
    bool (*set)(const Setting *setting);
    bool takes_value, changes_filters;
} settings[] = {
    {"blur", set_blur, true, true},
    {"kernel", set_kernel, true, true},
    {"gaussian", set_gaussian, true, true},
    {"unsharp", set_unsharp, true, true},
    {"sobel", set_sobel, false, true},
    {"border", set_border, true, true},
    {"normalize", set_normalize, false, true},
    {"divisor", set_divisor, true, true},
    {"bias", set_bias, true, true},
    {"abs", set_abs, false, true},
    {"flip", set_flip, false, true},
    {"dilation", set_dilation, true, true},
    {"anchor", set_anchor, true, true},
    {"kernel-size", set_kernel_size, true, true},
    {"format", set_format, true, false},
    {"type", set_type, true, false},
    {"quality", set_quality, true, false},
    {"compression", set_compression, true, false},
    {"size", set_size, true, false},
    {"crop", set_crop, true, false},
    {"alpha", set_alpha, true, false},
    {"backend", set_backend, true, false},
    {"no-fallback", set_no_fallback, false, false},
    {"threads", set_threads, true, false},
    {"block", set_block, true, false},
    {"device", set_device, true, false},
    {"verify", set_verify, false, false},
    {"checksum", set_checksum, false, false},
    {"repeat", set_repeat, true, false},
    {"max-memory", set_max_memory, true, false},
};

static bool apply(const Setting *s) {
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (strcmp(s->name, settings[i].name) != 0) {
            continue;
        }
        if (settings[i].takes_value != (s->value != NULL)) {
            return FAIL_CALL(s->error, "--%s %s", s->name, s->value ? "takes no value" : "needs a value");
        }
        s->job->prepared = s->job->prepared && !settings[i].changes_filters;
        return settings[i].set(s);
    }
    return FAIL_CALL(s->error, "there is no option --%s", s->name);
}

imgconv_status imgconv_set(imgconv_job *job, const char *name, const char *value, imgconv_error *error) {
    Error failure;
    const bool applied =
        job_enter(job, &failure) && REQUIRE(name, &failure) &&
        (!job_is_running(job) || FAIL_CALL(&failure, "--%s cannot be set while the job is running", name)) &&
        apply(&(Setting){job, name, value, &failure});
    return job_leave(job, applied, &failure, error);
}
