/* Plans, and kernels from memory, through imgconv.h alone. Expected values are worked by hand. */
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "check.h"
#include "imgconv.h"

enum { THREADS = 4, IMAGES = 40, SIDE = 100 };

static const imgconv_image two_pixels = {
    .width = 2, .height = 1, .channels = 2, .type = IMGCONV_U8, .maxval = 255};

/* Gives a pixel plus twice the one to its right. */
static imgconv_job *job_of_weights(void) {
    imgconv_job *job = imgconv_new(NULL, NULL);
    double weights[] = {0, 1, 2};
    CHECK(imgconv_set_kernel(job, weights, 1, (int[]){3}, NULL) == IMGCONV_OK &&
          imgconv_set(job, "backend", "cpu", NULL) == IMGCONV_OK);
    memset(weights, 0, sizeof weights);
    return job;
}

static bool gives(imgconv_job *job, const imgconv_image *image, const imgconv_steps *in,
                  const imgconv_steps *out, const char *samples, const char *expected) {
    imgconv_plan *plan;
    char result[8] = {0};
    const bool right = imgconv_plan_new(job, image, 2, in, out, &plan, NULL) == IMGCONV_OK &&
                       imgconv_plan_run(plan, samples, result, NULL, NULL) == IMGCONV_OK &&
                       memcmp(result, expected, sizeof result) == 0;
    imgconv_plan_free(plan);
    return right;
}

static void each_image_and_plane_has_its_own_border(void) {
    static const char samples[] = {1, 2, 3, 4, 5, 6, 7, 8};
    const imgconv_steps planar = {4, 2, 1, 2}, backwards = {-4, 0, -2, -1};
    imgconv_job *job = job_of_weights();
    CHECK(gives(job, &two_pixels, NULL, NULL, samples, (char[]){7, 10, 3, 4, 19, 22, 7, 8}));
    CHECK(gives(job, &two_pixels, &planar, &planar, samples, (char[]){5, 2, 11, 4, 17, 6, 23, 8}));
    CHECK(gives(job, &two_pixels, &planar, NULL, samples, (char[]){5, 11, 2, 4, 17, 23, 6, 8}));
    CHECK(gives(job, &two_pixels, &backwards, NULL, samples + 7, (char[]){20, 17, 6, 5, 8, 5, 2, 1}));
    imgconv_image padded = two_pixels;
    padded.channels = 1;
    padded.stride = 5;
    CHECK(gives(job, &padded, NULL, NULL, samples, (char[]){5, 2, 20, 7, 0, 0, 0, 0}));
    imgconv_free(job);
}

/* Small images are filtered many at a time, and the last group of these is not full. */
static void many_small_images_keep_apart(void) {
    enum { COUNT = 1031, SAMPLES = 4 * COUNT };
    static uint8_t samples[SAMPLES], result[SAMPLES + 4];
    for (int i = 0; i < SAMPLES; i++) {
        samples[i] = (uint8_t)(i % 83);
    }
    imgconv_job *job = job_of_weights();
    imgconv_plan *plan;
    bool right = imgconv_plan_new(job, &two_pixels, COUNT, NULL, NULL, &plan, NULL) == IMGCONV_OK &&
                 imgconv_plan_run(plan, samples, result, NULL, NULL) == IMGCONV_OK;
    for (int i = 0; i < SAMPLES; i++) {
        right &= result[i] == samples[i] + (i % 4 < 2 ? 2 * samples[i + 2] : 0);
    }
    CHECK(right && memcmp(result + SAMPLES, (char[4]){0}, 4) == 0);
    imgconv_plan_free(plan);
    imgconv_free(job);
}

static void a_bank_from_memory_mixes_planes(void) {
    const imgconv_steps planar = {4, 2, 1, 2};
    imgconv_job *job = imgconv_new(NULL, NULL);
    CHECK(imgconv_set_kernel(job, (double[]){0, 1, 1, 1}, 4, (int[]){2, 2, 1, 1}, NULL) == IMGCONV_OK);
    CHECK(gives(job, &two_pixels, &planar, &planar, (char[]){1, 2, 3, 4, 5, 6, 7, 8},
                (char[]){3, 4, 4, 6, 7, 8, 12, 14}));
    imgconv_free(job);
}

static void the_images_of_a_deep_job_are_planes(void) {
    static const char samples[] = {1, 2, 3, 4, 5, 6, 7, 8};
    imgconv_job *job = imgconv_new(NULL, NULL);
    int halo, dropped;
    CHECK(imgconv_set_kernel(job, (double[]){0, 1, 2}, 3, (int[]){3, 1, 1}, NULL) == IMGCONV_OK);
    CHECK(imgconv_depth(job, &halo, &dropped, NULL) == IMGCONV_OK && halo == 1 && dropped == 0);
    CHECK(gives(job, &two_pixels, NULL, NULL, samples, (char[]){11, 14, 17, 20, 5, 6, 7, 8}));
    CHECK(imgconv_set(job, "border", "valid", NULL) == IMGCONV_OK);
    CHECK(imgconv_depth(job, &halo, &dropped, NULL) == IMGCONV_OK && dropped == 2);
    CHECK(!gives(job, &two_pixels, NULL, NULL, samples, (char[8]){0}));
    imgconv_free(job);
}

static void wrong_kernels_change_nothing(void) {
    imgconv_job *job = job_of_weights();
    imgconv_error error;
    int rows, columns;
    CHECK(imgconv_set_kernel(job, (double[]){1, NAN}, 1, (int[]){2}, &error) == IMGCONV_BAD_CALL &&
          strstr(error.message, "weight 2"));
    CHECK(imgconv_set_kernel(job, (double[]){1}, 2, (int[]){1, -1}, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_set_kernel(job, (double[]){1}, 2, (int[]){1 << 30, 1 << 30}, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_set_kernel(job, (double[]){1}, 5, (int[]){1, 1, 1, 1, 1}, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_set_kernel(job, NULL, 1, (int[]){1}, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_halo(job, &rows, &columns, NULL) == IMGCONV_OK && rows == 0 && columns == 1);
    imgconv_free(job);
}

static bool is_refused(imgconv_job *job, int count, const imgconv_steps *out, const char *text) {
    imgconv_plan *plan;
    imgconv_error error;
    return imgconv_plan_new(job, &two_pixels, count, NULL, out, &plan, &error) == IMGCONV_BAD_CALL && !plan &&
           strstr(error.message, text);
}

static void wrong_plans_and_runs_are_values(void) {
    imgconv_job *job = job_of_weights();
    CHECK(is_refused(job, -1, NULL, "-1 images"));
    CHECK(is_refused(job, 2, &(imgconv_steps){3, 4, 2, 1}, "overlaps itself"));
    CHECK(is_refused(job, 3, &(imgconv_steps){PTRDIFF_MIN, 4, 2, 1}, "further than memory"));
    CHECK(is_refused(NULL, 1, NULL, "job"));
    imgconv_image image = two_pixels;
    imgconv_plan *plan;
    image.on_device = 1;
    CHECK(imgconv_plan_new(job, &image, 1, NULL, NULL, &plan, NULL) == IMGCONV_BAD_CALL);
    image = (imgconv_image){.width = 1, .height = 1, .channels = 1, .type = IMGCONV_U8, .maxval = 9};
    CHECK(imgconv_plan_new(job, &image, 2, NULL, NULL, &plan, NULL) == IMGCONV_OK);
    char samples[] = {1, 10, 7, 7};
    CHECK(imgconv_plan_run(plan, samples, samples + 2, NULL, NULL) == IMGCONV_BAD_CALL); /* 10 is over 9 */
    imgconv_error error;
    CHECK(imgconv_plan_run(plan, (char[]){11, 12}, samples + 2, NULL, &error) == IMGCONV_BAD_CALL &&
          strstr(error.message, "a sample is 11,"));
    samples[1] = 2;
    CHECK(imgconv_plan_run(plan, samples, samples + 1, NULL, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_plan_run(plan, samples, samples + 2, samples, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_plan_run(plan, NULL, samples + 2, NULL, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_plan_run(NULL, samples, samples + 2, NULL, NULL) == IMGCONV_BAD_CALL);
    CHECK(memcmp(samples, (char[]){1, 2, 7, 7}, sizeof samples) == 0);
    CHECK(imgconv_set(job, "verify", NULL, NULL) == IMGCONV_BAD_CALL);
    imgconv_plan_free(plan);
    CHECK(imgconv_set(job, "verify", NULL, NULL) == IMGCONV_OK && is_refused(job, 1, NULL, "verify"));
    imgconv_free(job);
}

typedef struct {
    imgconv_plan *plan;
    uint8_t in[IMAGES][SIDE][SIDE], out[IMAGES][SIDE][SIDE];
    int wrong;
} Runs;

static void *run_flat_images(void *context) {
    Runs *runs = context;
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < IMAGES; i++) {
            memset(runs->in[i], i + round, sizeof runs->in[i]);
        }
        runs->wrong += imgconv_plan_run(runs->plan, runs->in, runs->out, NULL, NULL) != IMGCONV_OK;
        for (int i = 0; i < IMAGES; i++) {
            runs->wrong +=
                runs->out[i][0][0] != 3 * (i + round) || runs->out[i][SIDE - 1][SIDE - 1] != i + round;
        }
    }
    return NULL;
}

static void threads_share_a_plan_that_outlives_its_job(void) {
    static Runs runs[THREADS];
    const imgconv_image image = {
        .width = SIDE, .height = SIDE, .channels = 1, .type = IMGCONV_U8, .maxval = 255};
    imgconv_job *job = job_of_weights();
    imgconv_plan *plan = NULL;
    CHECK(imgconv_set(job, "threads", "3", NULL) == IMGCONV_OK &&
          imgconv_plan_new(job, &image, IMAGES, NULL, NULL, &plan, NULL) == IMGCONV_OK);
    imgconv_free(job);
    pthread_t threads[THREADS];
    int started = 0;
    for (; started < THREADS; started++) {
        runs[started].plan = plan;
        if (!CHECK(pthread_create(&threads[started], NULL, run_flat_images, &runs[started]) == 0)) {
            break;
        }
    }
    for (int i = 0; i < started; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0 && runs[i].wrong == 0);
    }
    imgconv_plan_free(plan);
}

int main(void) {
    RUN(each_image_and_plane_has_its_own_border);
    RUN(many_small_images_keep_apart);
    RUN(a_bank_from_memory_mixes_planes);
    RUN(the_images_of_a_deep_job_are_planes);
    RUN(wrong_kernels_change_nothing);
    RUN(wrong_plans_and_runs_are_values);
    RUN(threads_share_a_plan_that_outlives_its_job);
    return check_summary();
}
