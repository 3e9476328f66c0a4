/* Each form of the ring on every instruction set, against the reference. The images are wide enough for
 * several strips. Their holes are so far apart that an average keeps leaving its shortcut and taking it
 * again, which random jobs seldom do. */
#include "backend/table.h"
#include "cpu_job.h"
#include "random_job.h"

extern const FilterKind dog_filter, gaussian_filter, kernel_filter;

static void punch(const RandomJob *job, int x, int y) {
    const ImageFormat *format = &job->plan.in;
    store_exactly(row_at(&job->image, y, format->height), format->type, (size_t)x * (size_t)format->channels,
                  job->plan.in_mark);
}

/* No sample is 0, which is the mark. The holes are in two corners, and scattered over a few rows between. */
static void fill_image(const RandomJob *job) {
    const ImageFormat *format = &job->plan.in;
    uint64_t seed = 5;
    for (size_t i = 0; i < row_samples(format) * (size_t)format->height; i++) {
        const double level = sample_is_float(format->type) ? random_between(&seed, 1, 999) / 999.0
                                                           : random_between(&seed, 1, format->maxval);
        store_exactly(job->image.data, format->type, i, level);
    }
    if (job->plan.is_marked) {
        punch(job, 0, 0);
        punch(job, format->width - 1, format->height - 1);
        for (int x = 5; x < format->width; x += 97) {
            punch(job, x, 37 + x % 7);
        }
    }
}

static bool rows_agree(const RandomJob *job, const Rows *got, const Rows *expected) {
    bool agree = true;
    for (size_t i = 0; agree && i < row_samples(&job->plan.out) * (size_t)job->plan.out.height; i++) {
        agree = random_job_agrees(job, got->data, expected->data, i);
    }
    return agree;
}

/* The ring's description must hold `form`. */
static void check_form_on(Filter filter, ImageFormat format, bool has_holes, const char *form) {
    static char name[] = "a filter";
    const SampleType type = format.type;
    RandomJob job = {.tolerance = sample_is_float(type) ? 1e-5 : 0};
    filter.name = name;
    if (!CHECK(plan_create(&job.plan, &filter, 1, &format, 0, &(PlanOptions){.has_no_data = has_holes},
                           &setup_error))) {
        return;
    }
    job.image = blank_image(&format);
    fill_image(&job);
    const Rows expected = blank_image(&job.plan.out), out = blank_image(&job.plan.out);
    random_job_expect(&job, job.image, expected);
    Shortcut shortcut;
    CHECK(job.plan.stages->ending.kind != END_AVERAGE || stage_shortcut(job.plan.stages, &shortcut));
    for (int set = 0; cpu_instruction_set(set); set++) {
        const BackendOptions options = {backend_named("cpu"), cpu_instruction_set(set), .algorithm = "ring"};
        Program program;
        Workspace workspace = {0};
        Error error;
        memset(out.data, 0xA5, image_bytes(&job.plan.out));
        if (!CHECK(program_prepare(&program, &job.plan, &options, &error) &&
                   program.info.took_asked_algorithm && strstr(program.info.algorithm, form) &&
                   program_filter(&program, &workspace, &(Band){job.image, .out = out}, &error) &&
                   rows_agree(&job, &out, &expected))) {
            printf("--%s of %d pixels of %s, border %s: %s\n", filter.kind->option.name, format.width,
                   sample_type_name(type), border_name(filter_border(&filter)), program.info.algorithm);
        }
        workspace_free(&workspace);
        program_release(&program);
    }
    plan_free(&job.plan);
    free(job.image.data);
    free(expected.data);
    free(out.data);
}

static void check_form(Filter filter, SampleType type, bool has_holes, const char *form) {
    check_form_on(filter, (ImageFormat){700, 90, 3, type, .maxval = sample_white(type)}, has_holes, form);
}

static const SampleType types[] = {IMGCONV_U8, IMGCONV_U16, IMGCONV_F32};

static Filter gaussian(Border border) {
    return (Filter){&gaussian_filter, .sigma = 1.5, .reach = BLUR_REACH,
                    .modifiers = {.has_border = true, .border = border}};
}

static void a_dense_kernel(void) {
    double weights[] = {1, 2, 0, 3, 9, 4, -1, 5, 2};
    const Filter filter = {
        &kernel_filter,
        .kernel = {
            .width = 3, .height = 3, .weights = weights, .divisor = 25, .anchor_x = -1, .anchor_y = -1}};
    check_form(filter, IMGCONV_U8, false, "direct, ");
    check_form(filter, IMGCONV_U16, false, "direct, ");
}

static void one_separable_term(void) {
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        check_form(gaussian(BORDER_ZERO), types[t], false, "separable");
    }
}

/* A strip on an edge reads its middle in place. The widths put that middle's end on each side of a block's
 * end, in rows of one strip and of several. */
static void short_blurs_of_grey_floats(void) {
    static const Border borders[] = {BORDER_ZERO,       BORDER_REPLICATE, BORDER_SYMMETRIC,
                                     BORDER_REFLECT101, BORDER_WRAP,      BORDER_VALID};
    static const int widths[] = {256, 960, 2112};
    uint64_t seed = 6;
    for (size_t round = 0; round < 180; round++) {
        Filter filter = gaussian(borders[round % COUNT_OF(borders)]);
        filter.sigma = random_between(&seed, 3, 26) / 10.0;
        const int width =
            widths[random_between(&seed, 0, COUNT_OF(widths) - 1)] + random_between(&seed, 0, 24);
        const ImageFormat format = {width, random_between(&seed, 17, 24), 1, IMGCONV_F32, .maxval = 1};
        check_form_on(filter, format, false, "separable");
    }
    const ImageFormat format = {1100, 90, 1, IMGCONV_F32, .maxval = 1};
    check_form_on(gaussian(BORDER_REPLICATE), format, true, "2 side by side");
    check_form_on(gaussian(BORDER_IGNORE), format, false, "2 side by side");
}

static void two_terms_with_and_without_masks(void) {
    const Filter dog = {&dog_filter, .sigma = 1, .second_sigma = 1.6, .reach = BLUR_REACH};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        check_form(dog, types[t], false, "2 side by side");
        check_form(dog, types[t], true, "4 side by side");
    }
}

static void the_shortcut_between_holes(void) {
    static const Border borders[] = {BORDER_REPLICATE, BORDER_WRAP, BORDER_VALID, BORDER_IGNORE};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        for (size_t b = 0; b < COUNT_OF(borders); b++) {
            check_form(gaussian(borders[b]), types[t], true, "2 side by side");
        }
        check_form(gaussian(BORDER_IGNORE), types[t], false, "2 side by side");
    }
    /* Under a zero border the mask counts the holes, and not the valid samples. */
    check_form(gaussian(BORDER_ZERO), IMGCONV_U8, true, "2 side by side");
}

/* Where rings side by side lack room, one ring is still faster than any other algorithm. */
static void one_ring_where_two_lack_room(void) {
    const Filter filter = gaussian(BORDER_IGNORE);
    const ImageFormat format = {700, 90, 3, IMGCONV_F32, .maxval = 1};
    Plan plan;
    if (!CHECK(plan_create(&plan, &filter, 1, &format, 0, &(PlanOptions){0}, &setup_error))) {
        return;
    }
    for (int set = 0; cpu_instruction_set(set); set++) {
        const CpuTask task = {plan.stages->convolutions, plan.stages, cpu_instruction_set(set)};
        CpuConvolution *both = must(cpu_prepare(task, (CpuOptions){0}, &setup_error));
        const CpuOptions options = {.room = cpu_profile(both)->scratch_bytes - 1, .memory = SIZE_MAX};
        CpuConvolution *one = must(cpu_prepare(task, options, &setup_error));
        const CpuProfile *profile = cpu_profile(one);
        CHECK(cpu_profile(both)->scope == CPU_WHOLE_STAGE && profile->scope == CPU_SUMS);
        CHECK(profile->scratch_bytes <= options.room &&
              strstr(profile->algorithm, "separable") == profile->algorithm);
        cpu_release(both);
        cpu_release(one);
    }
    plan_free(&plan);
}

int main(void) {
    RUN(a_dense_kernel);
    RUN(one_separable_term);
    RUN(short_blurs_of_grey_floats);
    RUN(two_terms_with_and_without_masks);
    RUN(the_shortcut_between_holes);
    RUN(one_ring_where_two_lack_room);
    return check_summary();
}
