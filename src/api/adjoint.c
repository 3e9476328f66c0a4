/* A filter pads its image, sums, and keeps the middle. So its adjoint spreads the gradient over the padded
 * size, runs the flipped filter over zeros, and gathers the margin back. Gathering changes only the edges. A
 * large image is therefore filtered where it lies, and just its edges are then done again with their margins.
 */
#include "api/adjoint.h"

#include <stdlib.h>

#include "backend/queue.h"
#include "backend/remap.h"
#include "filter/adjoint.h"

/* The arrays that steps read and write. Those from EVEN on lie side by side in working memory. */
typedef enum {
    ABSENT,
    CALLERS_IN,
    CALLERS_OUT,
    EVEN, /* this and the next take turns to hold the gradient between the filters of a chain */
    ODD,
    SPREAD,     /* a filter's input, after it was padded or divided */
    SUMS,       /* that filter's output */
    OTHER_SUMS, /* the output of the second Gaussian of --dog */
    WEIGHTS,    /* under --border ignore, the weight of each window that lies inside the image */
    PLACES
} Place;

enum { ROW_MULTIPLE = 8, PLACE_ALIGNMENT = 256 }; /* in pixels, and in bytes; a GPU wants aligned rows */

typedef struct {
    Place place;
    int sides[AXES], channels; /* the third side counts images or planes */
    View view;
} Array;

typedef struct {
    imgconv_plan *plan; /* or NULL, if the step is the remap */
    Remap remap;
    Place to, from, addend, weights;
    /* If this is not 0, the step does the work of so many steps after it, unless each image has a sigma. */
    int replaces;
} Step;

struct Adjoint {
    Job *job;
    Buffer steps;
    size_t bytes[PLACES], all_bytes;
    Queue *queue;    /* for images in device memory; else NULL */
    uint8_t *memory; /* the queue's working memory */
};

typedef struct {
    Adjoint *adjoint;
    bool on_device, is_planar;
    SampleType sum_type;
    Error *error;
} Builder;

/* ---- Steps ---- */

/* Gives an array of the shape `like` a place in working memory. */
static Array working(const Builder *builder, Place place, Array like, SampleType type) {
    const size_t size = sample_size(type), channels = (size_t)like.channels,
                 line = size * (size_t)like.sides[0], plane = size_product(line, (size_t)like.sides[1]),
                 image = size_product(plane, channels);
    size_t *bytes = &builder->adjoint->bytes[place];
    *bytes = MAX(*bytes, size_product(image, (size_t)like.sides[2]));
    like.place = place;
    like.view = (View){NULL, {(ptrdiff_t)image, (ptrdiff_t)line, (ptrdiff_t)size, (ptrdiff_t)plane}, type};
    if (!builder->is_planar) {
        like.view.strides = (Strides){(ptrdiff_t)image, (ptrdiff_t)(line * channels),
                                      (ptrdiff_t)(size * channels), (ptrdiff_t)size};
    }
    return like;
}

/* Adds a step that runs the filter or its transpose, without a bias. Any border but `wrap` becomes zeros. */
static bool add_filter(const Builder *builder, const Filter *filter, bool is_adjoint, const Array *from,
                       const Array *to) {
    Error *error = builder->error;
    Job *job = job_derive(builder->adjoint->job, filter, error);
    if (!job) {
        return false;
    }
    job->has_type = job->no_rescale = true;
    job->type = to->view.type;
    Modifiers *modifiers = &job->filters->modifiers;
    modifiers->border = filter_border(filter) == BORDER_WRAP ? BORDER_WRAP : BORDER_ZERO;
    modifiers->bias = 0;
    modifiers->has_border = modifiers->has_bias = true;
    const imgconv_image image = {.width = from->sides[0],
                                 .height = from->sides[1],
                                 .channels = from->channels,
                                 .type = from->view.type,
                                 .on_device = builder->on_device};
    Step step = {.to = to->place, .from = from->place};
    const bool added = (!is_adjoint || filter_transpose(job->filters, error)) &&
                       imgconv_plan_new(job, &image, from->sides[2], &from->view.strides, &to->view.strides,
                                        &step.plan, error) == IMGCONV_OK &&
                       buffer_append(&builder->adjoint->steps, &step, sizeof step, error);
    imgconv_plan_free(added ? NULL : step.plan);
    imgconv_free(job);
    return added;
}

static Step remap_step(const RemapAxis axes[AXES], const Array *from, const Array *to) {
    return (Step){.remap = {axes[0], axes[1], axes[2], to->channels, to->view, from->view, .factor = 1},
                  .to = to->place,
                  .from = from->place};
}

static bool add_step(const Builder *builder, Step step) {
    return buffer_append(&builder->adjoint->steps, &step, sizeof step, builder->error);
}

/* ---- Borders ---- */

/* Under --border valid the gradient is smaller than the image, so it is padded with zeros to that size. The
 * filter read no margin, so there is none to gather. */
static bool add_valid(const Builder *builder, const Filter *filter, const Array *from, const Array *to) {
    RemapAxis axes[AXES];
    Array shape = *from;
    for (int axis = 0; axis < AXES; axis++) {
        shape.sides[axis] = to->sides[axis];
        axes[axis] = (RemapAxis){to->sides[axis],
                                 .copies = {{filter_margins(filter, axis).before, 0, from->sides[axis]}}};
    }
    const Array spread = working(builder, SPREAD, shape, from->view.type);
    return add_step(builder, remap_step(axes, from, &spread)) &&
           add_filter(builder, filter, true, &spread, to);
}

/* Lays out one axis for spreading and for gathering. With `only_edges`, the middle is left out of both. */
static void lay_out_axis(const Filter *filter, int axis, int size, bool only_edges, RemapAxis *spread,
                         RemapAxis *gather) {
    const Border border = filter_border(filter);
    const Margins margins = filter_margins(filter, axis);
    const int before = margins.before, after = margins.after;
    /* Gathering changes this many positions at each end. */
    const int low = border == BORDER_REPLICATE ? before > 0 : before + (before > 0),
              high = border == BORDER_REPLICATE ? after > 0 : after + (after > 0), middle = size - low - high;
    *spread = (RemapAxis){before + size + after, .copies = {{before, 0, size}}};
    *gather = (RemapAxis){size, {{low, low + before, middle}}, border, size, before, .after = after};
    if (only_edges) {
        const int cut = 2 * before + low;
        *spread = (RemapAxis){cut + high + 2 * after, .copies = {{before, 0, low + before},
                                                                 {cut, size - high - after, high + after}}};
        gather->count = low + high;
        gather->cut = low;
        gather->gap = middle;
        gather->source_gap = middle - before - after;
    }
}

/* Spreads, filters and gathers the two edges of one axis, which is `edges`. If that is -1, it takes the whole
 * array. */
static bool add_padded(const Builder *builder, const Filter *filter, int edges, const Array *from,
                       const Array *to) {
    RemapAxis spreads[AXES], gathers[AXES];
    Array shape = *from;
    for (int axis = 0; axis < AXES; axis++) {
        lay_out_axis(filter, axis, to->sides[axis], axis == edges, &spreads[axis], &gathers[axis]);
        shape.sides[axis] = spreads[axis].count = ROUND_UP(spreads[axis].count, axis ? 1 : ROW_MULTIPLE);
    }
    const Array spread = working(builder, SPREAD, shape, from->view.type);
    shape.channels = to->channels;
    const Array sums = working(builder, SUMS, shape, builder->sum_type);
    return add_step(builder, remap_step(spreads, from, &spread)) &&
           add_filter(builder, filter, true, &spread, &sums) &&
           add_step(builder, remap_step(gathers, &sums, to));
}

/* Sums the edges directly, where padding them would cost more. On a GPU that is so for a short filter, whose
 * work takes less time than four launches for each axis. On the host it is so for a replicated border, whose
 * edges are one sample thick. The last step so far must be the transposed filter. */
static bool add_direct_edges(const Builder *builder, const Filter *filter, const Array *from,
                             const Array *to) {
    enum { MOST_PRODUCTS = 1 << 25, STEPS_PER_AXIS = 3 };
    const Buffer *steps = &builder->adjoint->steps;
    const Plan *transposed = fitted_plan(((const Step *)(void *)(steps->data + steps->size))[-1].plan);
    if (builder->sum_type != IMGCONV_F32 || !transposed) {
        return true;
    }
    RemapAxis spread, gathers[AXES], whole[AXES];
    int replaces = 0;
    double edge_share = 0, products = to->channels;
    for (int axis = 0; axis < AXES; axis++) {
        lay_out_axis(filter, axis, to->sides[axis], true, &spread, &gathers[axis]);
        whole[axis] = (RemapAxis){.count = to->sides[axis]};
        replaces += spread.count ? STEPS_PER_AXIS : 0;
        edge_share += (double)gathers[axis].count / to->sides[axis];
        products *= to->sides[axis] * (2.0 * MAX(gathers[axis].before, gathers[axis].after) + 1);
    }
    Step step = remap_step(whole, from, to);
    step.replaces = replaces;
    step.remap.edges = allocate(2, sizeof(EdgeWeights), builder->error);
    const bool suits = step.remap.edges && replaces && !gathers[2].count &&
                       (builder->on_device ? products * edge_share <= MOST_PRODUCTS
                                           : filter_border(filter) == BORDER_REPLICATE) &&
                       find_edge_weights(transposed, gathers, step.remap.edges);
    if (suits && add_step(builder, step)) {
        return true;
    }
    const bool was_allocated = step.remap.edges != NULL;
    free(step.remap.edges);
    return was_allocated && !suits;
}

/* Where the edges would be over half of the image, padding all of it is less work. */
static bool add_gathered(const Builder *builder, const Filter *filter, const Array *from, const Array *to) {
    int edges[AXES];
    double share = 0;
    for (int axis = 0; axis < AXES; axis++) {
        RemapAxis spread, gather;
        lay_out_axis(filter, axis, to->sides[axis], true, &spread, &gather);
        edges[axis] = spread.count;
        share += (double)spread.count / to->sides[axis];
    }
    if (share > 0.5) {
        return add_padded(builder, filter, -1, from, to);
    }
    bool added = add_filter(builder, filter, true, from, to) && add_direct_edges(builder, filter, from, to);
    for (int axis = 0; added && axis < AXES; axis++) {
        added = edges[axis] == 0 || add_padded(builder, filter, axis, from, to);
    }
    return added;
}

/* An average that ignores the border divides each sum by the weight that lay inside the image. So its adjoint
 * divides first, and then sums. Where too little weight lay inside, the average was the input's own sample.
 * A blend has one or two such averages, and a share of its input. */
static bool add_ignored(const Builder *builder, const Filter *filter, const Array *from, const Array *to) {
    RemapAxis axes[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        axes[axis] = (RemapAxis){to->sides[axis], .copies = {{0, 0, to->sides[axis]}}};
    }
    const bool is_blend = filter->kind->blend != NULL;
    const Blend blend = is_blend ? filter->kind->blend(filter) : (Blend){.gaussians = {1}};
    const double scale = is_blend ? 1 / filter_divisor(filter) : 1;
    Array grey = *to; /* all channels have the same weights */
    grey.channels = 1;
    const Array spread = working(builder, SPREAD, *to, builder->sum_type),
                ones = working(builder, SPREAD, grey, builder->sum_type),
                weights = working(builder, WEIGHTS, grey, builder->sum_type);
    Step divide = remap_step(axes, from, &spread);
    divide.weights = WEIGHTS;
    divide.remap.weights = weights.view;
    divide.remap.weights.strides.channel = 0;
    divide.remap.share_per_weight = is_blend ? 1 : 1 / filter_weight_sum(filter);
    divide.remap.least_share = filter_negative_share(filter);
    const int count = blend.gaussians[1] != 0 ? 2 : 1;
    /* A box or a Gaussian always has weight inside the image, so its sums are already the whole gradient. */
    const bool is_lone = !is_blend && !filter->kernel.weights;
    Array sums[2];
    bool added = true;
    for (int i = 0; added && i < count; i++) {
        const Filter average = is_blend ? filter_blended_gaussian(filter, i) : *filter;
        sums[i] = is_lone ? *to : working(builder, i ? OTHER_SUMS : SUMS, *to, builder->sum_type);
        divide.remap.factor = scale * blend.gaussians[i];
        added = add_step(builder, remap_step(axes, &(Array){0}, &ones)) &&
                add_filter(builder, &average, false, &ones, &weights) && add_step(builder, divide) &&
                add_filter(builder, &average, true, &spread, &sums[i]);
    }
    if (!added || is_lone) {
        return added;
    }
    /* The last step adds the first sums to the second, to a blend's share of the gradient, or to the gradient
     * of those samples that a kernel left as they were. */
    Step total = is_blend ? remap_step(axes, count == 2 ? &sums[1] : from, to) : divide;
    total.to = to->place;
    total.remap.to = to->view;
    total.addend = SUMS;
    total.remap.addend = sums[0].view;
    total.remap.factor = count == 2 ? 1 : scale * blend.input;
    total.remap.unreached = filter_weight_sum(filter);
    return add_step(builder, total);
}

static bool add_adjoint(const Builder *builder, const Filter *filter, const Array *from, const Array *to) {
    switch (filter_border(filter)) {
    case BORDER_ZERO:
    case BORDER_WRAP: return add_filter(builder, filter, true, from, to);
    case BORDER_VALID: return add_valid(builder, filter, from, to);
    case BORDER_IGNORE: return add_ignored(builder, filter, from, to);
    case BORDER_REPLICATE:
    case BORDER_SYMMETRIC:
    case BORDER_REFLECT101: break;
    }
    return add_gathered(builder, filter, from, to);
}

/* ---- The chain ---- */

bool tool_check_adjoint(const imgconv_job *job, const imgconv_image *image, imgconv_error *error) {
    const char *cause = !sample_is_float(image->type) ? "an image of integers"
                        : job->has_type && !sample_is_float(job->type)
                            ? "a result that is rounded to integers"
                        : image->has_alpha && job->alpha != ALPHA_INDEPENDENT
                            ? "an image with alpha, unless --alpha is independent"
                        : job->has_no_data ? "an image with --nodata"
                        : job->crop.width  ? "a result with --crop"
                                           : NULL;
    bool is_linear = !cause || FAIL_CALL(error, "there is no gradient for %s", cause);
    for (int i = 0; is_linear && i < job->filter_count; i++) {
        is_linear = filter_check_adjoint(&job->filters[i], error);
    }
    return is_linear;
}

static Array callers_array(Place place, const Placement *side, int count) {
    const ImageFormat *format = &side->format;
    return (Array){place,
                   {format->width, format->height, count},
                   format->channels,
                   (View){NULL, side->strides, format->type}};
}

static bool add_chain(const Builder *builder, const Batch *batch) {
    const Job *job = builder->adjoint->job;
    Array from = callers_array(CALLERS_IN, &batch->in, batch->count - job_reach(job).dropped);
    bool added = true;
    for (int i = job->filter_count - 1; added && i >= 0; i--) {
        const Filter *filter = &job->filters[i];
        Array to = from;
        to.channels = filter->kernel.outputs ? filter->kernel.inputs : to.channels;
        for (int axis = 0; filter_border(filter) == BORDER_VALID && axis < AXES; axis++) {
            const Margins margins = filter_margins(filter, axis);
            to.sides[axis] += margins.before + margins.after;
        }
        to = i ? working(builder, i % 2 ? ODD : EVEN, to, builder->sum_type)
               : callers_array(CALLERS_OUT, &batch->out, batch->count);
        added = add_adjoint(builder, filter, &from, &to);
        from = to;
    }
    return added;
}

Adjoint *adjoint_open(const Images *images, Error *error) {
    const Batch *batch = &images->batch;
    Adjoint *adjoint = allocate_zeroed(1, sizeof *adjoint, error);
    if (!adjoint) {
        return NULL;
    }
    adjoint->job = images->job;
    const ImageFormat *format = &batch->out.format;
    const bool in_doubles = format->type == IMGCONV_F64 || batch->in.format.type == IMGCONV_F64;
    const Builder builder = {adjoint, batch->in.on_device,
                             batch->out.strides.pixel == (ptrdiff_t)sample_size(format->type),
                             in_doubles ? IMGCONV_F64 : IMGCONV_F32, error};
    bool ready = add_chain(&builder, batch);
    for (int place = EVEN; place < PLACES; place++) {
        adjoint->bytes[place] =
            size_sum(adjoint->bytes[place], PLACE_ALIGNMENT - 1) & -(size_t)PLACE_ALIGNMENT;
        adjoint->all_bytes = size_sum(adjoint->all_bytes, adjoint->bytes[place]);
    }
    if (ready && builder.on_device && adjoint->all_bytes) {
        adjoint->queue = queue_open_memory(batch, images->job->backend.device, adjoint->all_bytes,
                                           &adjoint->memory, error);
        ready = adjoint->queue != NULL;
    }
    if (!ready || (!builder.on_device && !memory_check(adjoint->all_bytes, job_memory(images->job), error))) {
        adjoint_close(adjoint);
        return NULL;
    }
    return adjoint;
}

static const Step *step_at(const Adjoint *adjoint, size_t index) {
    return index < adjoint->steps.size / sizeof(Step) ? (const Step *)(void *)adjoint->steps.data + index
                                                      : NULL;
}

void adjoint_close(Adjoint *adjoint) {
    if (adjoint) {
        for (size_t i = 0; step_at(adjoint, i); i++) {
            imgconv_plan_free(step_at(adjoint, i)->plan);
            free(step_at(adjoint, i)->remap.edges);
        }
        queue_close(adjoint->queue);
        buffer_free(&adjoint->steps);
    }
    free(adjoint);
}

/* ---- Running ---- */

static bool run_step(const Adjoint *adjoint, const Step *step, uint8_t *const places[PLACES], Sigmas sigmas,
                     void *stream, Error *error) {
    uint8_t *from = places[step->from], *to = places[step->to];
    if (step->plan) {
        return (sigmas.values ? imgconv_plan_run_sigmas(step->plan, sigmas.values, sigmas.count, from, to,
                                                        stream, error)
                              : imgconv_plan_run(step->plan, from, to, stream, error)) == IMGCONV_OK;
    }
    Remap remap = step->remap;
    remap.to.data = to;
    remap.from.data = from;
    remap.addend.data = places[step->addend];
    remap.weights.data = places[step->weights];
    if (!adjoint->queue) {
        remap_on_host(&remap, job_threads(adjoint->job));
    }
    return !adjoint->queue || queue_remap(adjoint->queue, &remap, error);
}

static bool run_steps(const Adjoint *adjoint, Sigmas sigmas, uint8_t *places[PLACES], void *stream,
                      Error *error) {
    for (int place = ODD; places[EVEN] && place < PLACES; place++) {
        places[place] = places[place - 1] + adjoint->bytes[place - 1];
    }
    bool done = true;
    for (size_t i = 0; done && step_at(adjoint, i); i++) {
        const Step *step = step_at(adjoint, i);
        if (!step->replaces || !sigmas.values) {
            done = run_step(adjoint, step, places, sigmas, stream, error);
            i += (size_t)step->replaces;
        }
    }
    return done;
}

bool adjoint_run(Adjoint *adjoint, Sigmas sigmas, const uint8_t *in, uint8_t *out, void *stream,
                 Error *error) {
    uint8_t *places[PLACES] = {[CALLERS_IN] = (uint8_t *)in, [CALLERS_OUT] = out, [EVEN] = adjoint->memory};
    if (adjoint->queue) {
        return queue_begin(adjoint->queue, in, out, stream, error) &&
               queue_end(adjoint->queue, run_steps(adjoint, sigmas, places, stream, error), error);
    }
    /* Host memory is not kept between runs, since a program may hold many plans. */
    places[EVEN] = allocate_briefly(MAX(adjoint->all_bytes, 1), 1, error);
    const bool done = places[EVEN] && run_steps(adjoint, sigmas, places, stream, error);
    free(places[EVEN]);
    return done;
}
