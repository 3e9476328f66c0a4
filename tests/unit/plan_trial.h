/* Running plans on arrays in host memory, or on their copies on a GPU. */
#pragma once

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "core/dynlib.h"
#include "gpu.h"
#include "gpu_kernels.h"

/* Images without gaps. */
typedef struct {
    imgconv_image image;
    int count;
    imgconv_steps steps;
    size_t samples, bytes;
    uint8_t *data;
} Array;

static imgconv_error trial_error;

/* Its samples are random numbers from `low` to `high`. */
static inline Array new_array(imgconv_image image, int count, bool is_planar, double low, double high,
                              uint64_t *state) {
    const ptrdiff_t size = (ptrdiff_t)sample_size(image.type), line = size * image.width,
                    plane = line * image.height, all = plane * image.channels;
    Array array = {image,
                   count,
                   {all, line * image.channels, size * image.channels, size},
                   (size_t)(all / size * count),
                   .bytes = (size_t)(all * count)};
    array.steps = is_planar ? (imgconv_steps){all, line, size, plane} : array.steps;
    if (!(array.data = malloc(array.bytes))) {
        abort();
    }
    for (size_t i = 0; i < array.samples; i++) {
        store_exactly(array.data, image.type, i, low + (high - low) * random_bits(state) / UINT32_MAX);
    }
    return array;
}

static inline double sample_of(const Array *array, size_t index) {
    return load_real(array->data, array->image.type, index);
}

/* Sets an option whose value is formatted. */
PRINTF_LIKE(3) static inline void set_option(imgconv_job *job, const char *name, const char *format, ...) {
    char value[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    CHECK(imgconv_set(job, name, value, &trial_error) == IMGCONV_OK);
}

static inline bool run_at(imgconv_plan *plan, const double *sigmas, int count, const void *in, void *out) {
    return (sigmas ? imgconv_plan_run_sigmas(plan, sigmas, count, in, out, NULL, &trial_error)
                   : imgconv_plan_run(plan, in, out, NULL, &trial_error)) == IMGCONV_OK;
}

#ifdef HAVE_CUDA
/* The driver's copies follow the default stream, which is where the runs go. */
static inline bool run_on_gpu(imgconv_plan *plan, const double *sigmas, int count, const Array *in,
                              Array *out) {
    static int (*reserve)(void **data, size_t size), (*release)(void *data),
        (*copy)(void *to, const void *from, size_t size);
    const Symbol symbols[] = {{"cuMemAlloc_v2", &reserve}, {"cuMemFree_v2", &release}, {"cuMemcpy", &copy}};
    GpuCaller caller;
    void *from = NULL, *to = NULL;
    if (!CHECK((copy || dynlib_load("libcuda.so.1", symbols, COUNT_OF(symbols), &trial_error)) &&
               gpu_enter(gpu_open(0, &trial_error), &caller, &trial_error))) {
        return false;
    }
    const bool done = !reserve(&from, in->bytes) && !reserve(&to, out->bytes) &&
                      !copy(from, in->data, in->bytes) && !copy(to, out->data, out->bytes) &&
                      run_at(plan, sigmas, count, from, to) && !copy(out->data, to, out->bytes);
    release(from);
    release(to);
    gpu_leave(&caller);
    return done;
}
#endif

/* Plans and runs the job or its adjoint, where `in` says. `sigmas` may be NULL. */
static inline bool run_job(imgconv_job *job, bool is_adjoint, const double *sigmas, int count,
                           const Array *in, Array *out) {
    const Array *images = is_adjoint ? out : in;
    imgconv_plan *plan;
    bool done = (is_adjoint ? imgconv_plan_new_adjoint : imgconv_plan_new)(job, &images->image, images->count,
                                                                           &in->steps, &out->steps, &plan,
                                                                           &trial_error) == IMGCONV_OK;
#ifdef HAVE_CUDA
    done = done && (!in->image.on_device || run_on_gpu(plan, sigmas, count, in, out));
#endif
    done = done && (in->image.on_device || run_at(plan, sigmas, count, in->data, out->data));
    imgconv_plan_free(plan);
    return done;
}

/* Marks the running test as skipped if there is no GPU. */
static inline bool has_gpu(const char *test) {
    const bool is_there = gpu_describe(0, &(GpuDevice){0}, &trial_error);
    if (!is_there) {
        check_skip(test, trial_error.message);
    }
    return is_there;
}
