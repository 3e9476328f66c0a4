/* Falling back from a GPU, and keeping what was prepared, on a fake GPU: the reference, made to fail on
 * demand. */
#include <stdlib.h>
#include <string.h>

#include "backend/table.h"
#include "check.h"
#include "core/threads.h"
#include "pipeline/cache.h"
#include "random_job.h"

enum { WIDTH = 256, HEIGHT = 600, NEVER = 1 << 30 };

static struct {
    atomic_int prepared, released, bands;
    int good_bands;
    bool declines, lacks_code;
} fake;

static bool prepare(Program *program, const Stage *stage, void **prepared, Error *error) {
    (void)stage;
    program->info.device = "fake";
    program->info.declined = fake.declines;
    program->info.lacks_code = fake.lacks_code;
    *prepared = &fake;
    fake.prepared++;
    return (!fake.declines || FAIL_UNAVAILABLE(error, "it is told to decline")) &&
           (!fake.lacks_code || FAIL_UNAVAILABLE(error, "rebuild it"));
}

static void release(const Program *program, void *prepared) {
    (void)program, (void)prepared;
    fake.released++;
}

/* A band that fails is left spoilt, as a real one may be. */
static bool run_band(const Program *program, Workspace *workspace, const Band *band, BandTimes *times,
                     Error *error) {
    if (fake.bands++ < fake.good_bands) {
        return run_band_in_place(program, workspace, band, times, error);
    }
    memset(band->out.data, 0xa5, WIDTH);
    return FAIL_UNAVAILABLE(error, "the card fell out");
}

static bool is_started(int device) {
    return device == 0;
}

static double estimate_ms(const Plan *plan, int runs) {
    (void)plan, (void)runs;
    return 0;
}

static Engine engine;
static const Backend backend = {"fake", .engine = &engine},
                     automatic = {"auto", &engine, .only_if_it_pays = true};
static uint8_t input[HEIGHT][WIDTH], output[HEIGHT][WIDTH];
static imgconv_report report;
static Error error;
static int note_count;

static void count_note(void *unused, const char *line) {
    (void)unused;
    note_count += CHECK(strstr(line, fake.lacks_code ? "rebuild it" : "fake cannot run: ") &&
                        strstr(line, "using the CPU"));
}

/* The memory is so small that the image takes many bands. */
static Job *job_on_fake(int good_bands) {
    fake.prepared = fake.released = fake.bands = note_count = 0;
    fake.good_bands = good_bands;
    fake.declines = fake.lacks_code = false;
    Job *job = must(imgconv_new(count_note, NULL));
    CHECK(!imgconv_set(job, "kernel", "0;0;1", NULL) && !imgconv_set(job, "max-memory", "40K", NULL));
    job->backend.backend = &backend;
    return job;
}

static imgconv_status filter(Job *job, int height) {
    memset(output, 1, sizeof output);
    const imgconv_image in = {input, 0, WIDTH, height, 1, IMGCONV_U8, 255, 0, 0};
    imgconv_image out = in;
    out.pixels = output;
    return imgconv_filter_buffer(job, &in, &out, &report, &error);
}

/* The kernel moves the image up by a row. */
static bool gives_result(Job *job, int height) {
    static const uint8_t zeros[WIDTH];
    return filter(job, height) == IMGCONV_OK && memcmp(output, input[1], (size_t)(height - 1) * WIDTH) == 0 &&
           memcmp(output[height - 1], zeros, WIDTH) == 0;
}

static void a_failure_in_mid_image_moves_the_rest_to_the_cpu(void) {
    Job *job = job_on_fake(3);
    CHECK(gives_result(job, HEIGHT) && fake.bands == 4 && note_count == 1 &&
          strcmp(report.backend, "cpu") == 0);
    CHECK(fake.released == 1 && !tool_was_declined(job));
    fake.good_bands = NEVER;
    CHECK(gives_result(job, HEIGHT) && strcmp(report.backend, "fake") == 0 && fake.prepared == 2);
    imgconv_free(job);
}

static void several_threads_move_together(void) {
    Job *job = job_on_fake(0);
    enum { TALL = 200000 };
    uint8_t *in = must(calloc(TALL, WIDTH)), *out = must(calloc(TALL, WIDTH));
    for (size_t y = 0; y < TALL; y++) {
        memcpy(in + y * WIDTH, input[y % HEIGHT], WIDTH);
    }
    CHECK(!imgconv_set(job, "max-memory", "8G", NULL) && !imgconv_set(job, "threads", "3", NULL));
    imgconv_image from = {in, 0, WIDTH, TALL, 1, IMGCONV_U8, 255, 0, 0}, to = from;
    to.pixels = out;
    CHECK(!imgconv_filter_buffer(job, &from, &to, &report, NULL) && report.threads == 3 && note_count == 1);
    CHECK(memcmp(out, in + WIDTH, (size_t)(TALL - 1) * WIDTH) == 0);
    imgconv_free(job);
    free(in);
    free(out);
}

static void no_fallback_makes_it_an_error(void) {
    Job *job = job_on_fake(3);
    const imgconv_image image = {NULL, 0, WIDTH, HEIGHT, 1, IMGCONV_U8, 255, 0, 0};
    imgconv_plan *plan = NULL; /* it keeps the programs, which a failure would drop */
    CHECK(!imgconv_set(job, "no-fallback", NULL, NULL) &&
          !imgconv_plan_new(job, &image, 1, NULL, NULL, &plan, NULL));
    CHECK(filter(job, HEIGHT) == IMGCONV_UNAVAILABLE && fake.prepared == 1);
    CHECK(strcmp(error.message, "fake cannot run: the card fell out") == 0 && note_count == 0);
    CHECK(!job->cache->programs.host.is_ready);
    fake.good_bands = NEVER;
    CHECK(!imgconv_plan_run(plan, input, output, NULL, NULL) && fake.prepared == 2);
    imgconv_plan_free(plan);
    CHECK(fake.released == 1);
    imgconv_free(job);
}

static void declining_is_told_from_failing(void) {
    Job *job = job_on_fake(NEVER);
    fake.declines = true;
    CHECK(gives_result(job, HEIGHT) && fake.bands == 0 && note_count == 1 && tool_was_declined(job));
    imgconv_free(job);
    CHECK(fake.released == fake.prepared);
}

static void auto_mentions_only_a_gpu_that_needs_a_rebuild(void) {
    Job *job = job_on_fake(0);
    job->backend.backend = &automatic;
    CHECK(gives_result(job, HEIGHT) && fake.bands == 1 && note_count == 0);
    fake.lacks_code = true;
    CHECK(gives_result(job, HEIGHT) && fake.bands == 1 && note_count == 1);
    CHECK(strcmp(report.backend, "cpu") == 0);
    imgconv_free(job);
}

static void a_shape_is_prepared_once(void) {
    Job *job = job_on_fake(NEVER);
    for (int i = 0; i < 6; i++) {
        CHECK(gives_result(job, i % 2 ? HEIGHT : 50));
    }
    CHECK(fake.prepared == 2 && fake.released == 0);
    CHECK(gives_result(job, 7) && fake.prepared == 3 && fake.released == 1);
    CHECK(!imgconv_set(job, "bias", "1", NULL) && fake.released == 3);
    CHECK(filter(job, 7) == IMGCONV_OK && output[6][0] == 1 && output[0][0] == MIN(input[1][0] + 1, 255));
    imgconv_free(job);
    CHECK(fake.released == 4);
}

enum { CALLERS = 8 };

static void filter_into_own_output(void *job, int caller) {
    static uint8_t outputs[CALLERS][HEIGHT][WIDTH];
    const imgconv_image in = {input, 0, WIDTH, HEIGHT, 1, IMGCONV_U8, 255, 0, 0};
    imgconv_image out = in;
    out.pixels = outputs[caller];
    for (int i = 0; i < 5; i++) {
        CHECK(!imgconv_filter_buffer(job, &in, &out, NULL, NULL) &&
              memcmp(out.pixels, input[1], (size_t)(HEIGHT - 1) * WIDTH) == 0);
    }
}

static void concurrent_calls_share_one_program(void) {
    Job *job = job_on_fake(NEVER);
    run_in_parallel(CALLERS, filter_into_own_output, job);
    CHECK(fake.prepared == 1 && fake.released == 0);
    imgconv_free(job);
}

static void a_plan_of_the_callers_outlasts_other_shapes(void) {
    Job *job = job_on_fake(NEVER);
    const imgconv_image image = {NULL, 0, WIDTH, HEIGHT, 1, IMGCONV_U8, 255, 0, 0};
    imgconv_plan *plan = NULL;
    CHECK(!imgconv_plan_new(job, &image, 1, NULL, NULL, &plan, NULL) && fake.prepared == 1);
    CHECK(gives_result(job, 5) && gives_result(job, 6) && gives_result(job, 7) && fake.prepared == 4);
    CHECK(!imgconv_plan_run(plan, input, output, NULL, NULL) && gives_result(job, HEIGHT) &&
          fake.prepared == 4);
    imgconv_free(job);
    imgconv_plan_free(plan);
    CHECK(fake.released == 4);
}

static void a_plan_that_would_crowd_the_memory_is_not_kept(void) {
    enum { TAPS = 1001 };
    char row[2 * TAPS];
    for (size_t i = 0; i < sizeof row; i++) {
        row[i] = "1 2 "[i % 4];
    }
    row[sizeof row - 1] = '\0';
    Job *job = job_on_fake(NEVER);
    CHECK(!imgconv_set(job, "kernel", row, NULL) && !imgconv_set(job, "normalize", NULL, NULL) &&
          !imgconv_set(job, "max-memory", "150K", NULL));
    CHECK(filter(job, 7) == IMGCONV_OK && !job->cache && fake.released == fake.prepared);
    CHECK(!imgconv_set(job, "max-memory", "10M", NULL) && filter(job, 7) == IMGCONV_OK && job->cache);
    imgconv_free(job);
}

static void frames_and_files_of_one_shape_share_a_plan(void) {
    char path[] = "/tmp/imgconv-frames-XXXXXX";
    FILE *file = must(fdopen(mkstemp(path), "w"));
    CHECK(fputs("P5 1 2 255\nabP5 1 2 255\ncdP5 1 2 255\nef", file) >= 0 && fclose(file) == 0);
    Job *job = job_on_fake(NEVER);
    CHECK(!imgconv_set(job, "checksum", NULL, NULL) && !imgconv_set(job, "max-memory", "1G", NULL));
    for (int i = 0; i < 2; i++) {
        CHECK(!imgconv_filter_file(job, path, NULL, &report, NULL) && report.frames == 3);
        CHECK(strtol(report.checksum, NULL, 10) == 'b' + 'd' + 'f' && fake.prepared == 1);
    }
    imgconv_free(job);
    CHECK(remove(path) == 0);
}

int main(void) {
    engine = reference_engine;
    engine.prepare = prepare;
    engine.release = release;
    engine.run_band = run_band;
    engine.is_started = is_started;
    engine.estimate_ms = estimate_ms;
    engine.on_gpu = true;
    uint64_t seed = 1;
    for (int i = 0; i < HEIGHT * WIDTH; i++) {
        input[i / WIDTH][i % WIDTH] = (uint8_t)random_bits(&seed);
    }
    RUN(a_failure_in_mid_image_moves_the_rest_to_the_cpu);
    RUN(several_threads_move_together);
    RUN(no_fallback_makes_it_an_error);
    RUN(declining_is_told_from_failing);
    RUN(auto_mentions_only_a_gpu_that_needs_a_rebuild);
    RUN(a_shape_is_prepared_once);
    RUN(concurrent_calls_share_one_program);
    RUN(a_plan_of_the_callers_outlasts_other_shapes);
    RUN(a_plan_that_would_crowd_the_memory_is_not_kept);
    RUN(frames_and_files_of_one_shape_share_a_plan);
    return check_summary();
}
