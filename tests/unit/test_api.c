/* The public API, used as a caller would: through imgconv.h alone. Expected values are worked by hand. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"
#include "imgconv.h"

enum { GUARD = 0xA5, THREADS = 4, SIDE = 300 };

/* Takes names and values in turn. */
#define JOB(...) job_of((const char *[]){__VA_ARGS__, NULL})

static int note_count;

static void count_note(void *context, const char *line) {
    *(int *)context += line[0] != '\0';
}

static imgconv_job *job_of(const char *const *settings) {
    imgconv_job *job = imgconv_new(count_note, &note_count);
    if (!job) {
        abort();
    }
    for (; *settings; settings += 2) {
        CHECK(imgconv_set(job, settings[0], settings[1], NULL) == IMGCONV_OK);
    }
    return job;
}

static imgconv_image grey(void *pixels, int width, int height) {
    return (imgconv_image){
        .pixels = pixels, .width = width, .height = height, .channels = 1, .type = IMGCONV_U8, .maxval = 255};
}

static bool is_refused(imgconv_job *job, imgconv_image in, imgconv_image out, const char *text) {
    imgconv_error error;
    return imgconv_filter_buffer(job, &in, &out, NULL, &error) == IMGCONV_BAD_CALL &&
           error.status == IMGCONV_BAD_CALL && strstr(error.message, text);
}

static void padding_is_neither_read_nor_written(void) {
    uint8_t pixels[3][5] = {{90, 90, 90, 255, 255}, {90, 90, 90, 255, 255}, {90, 90, 90, 255, 255}};
    const uint8_t expected[4][4] = {
        {40, 60, 40, GUARD}, {60, 90, 60, GUARD}, {40, 60, 40, GUARD}, {GUARD, GUARD, GUARD, GUARD}};
    uint8_t result[4][4];
    memset(result, GUARD, sizeof result);
    imgconv_image in = grey(pixels, 3, 3), out = grey(result, 3, 3);
    in.stride = sizeof pixels[0];
    out.stride = sizeof result[0];
    imgconv_job *job = JOB("blur", "1", "checksum", NULL, "verify", NULL, "backend", "cpu");
    imgconv_report report;
    imgconv_error error = {IMGCONV_FAILED, "stale"};
    CHECK(imgconv_filter_buffer(job, &in, &out, &report, &error) == IMGCONV_OK);
    CHECK(memcmp(result, expected, sizeof result) == 0);
    CHECK(error.status == IMGCONV_OK && error.message[0] == '\0');
    CHECK(strcmp(report.checksum, "490") == 0 && report.verified == 1 && strcmp(report.backend, "cpu") == 0);
    imgconv_free(job);
}

/* The buffer ends with the last pixel, so a checked build sees any access to padding after it. */
static void a_view_may_end_without_padding(void) {
    enum { WIDTH = 37, HEIGHT = 9, STRIDE = 131, BYTES = STRIDE * (HEIGHT - 1) + 3 * WIDTH };
    uint8_t *pixels = malloc(BYTES), *result = calloc(BYTES, 1);
    imgconv_job *job = JOB("border", "replicate", "kernel", "sharpen5", "gaussian", "2", "blur", "3");
    if (CHECK(pixels && result)) {
        for (int i = 0; i < BYTES; i++) {
            pixels[i] = i % STRIDE < 3 * WIDTH ? 77 : 0;
        }
        imgconv_image in = {pixels, STRIDE, WIDTH, HEIGHT, 3, IMGCONV_U8, 255, 0, 0}, out = in;
        out.pixels = result;
        CHECK(imgconv_filter_buffer(job, &in, &out, NULL, NULL) == IMGCONV_OK);
        CHECK(memcmp(pixels, result, BYTES) == 0);
    }
    imgconv_free(job);
    free(pixels);
    free(result);
}

static void a_matrix_gives_signed_results(void) {
    uint8_t pixels[4] = {10, 250, 0, 5};
    int32_t result[3];
    imgconv_image in = grey(pixels, 4, 1), out;
    in.maxval = 0;
    imgconv_job *job = JOB("kernel", "-2 2", "border", "valid");
    CHECK(imgconv_result_shape(job, &in, &out, NULL) == IMGCONV_OK);
    if (CHECK(out.width == 3 && out.height == 1 && out.type == IMGCONV_I32 && out.stride == sizeof result)) {
        out.pixels = result;
        CHECK(imgconv_filter_buffer(job, &in, &out, NULL, NULL) == IMGCONV_OK);
        CHECK(result[0] == 480 && result[1] == -500 && result[2] == 10);
    }
    imgconv_free(job);
}

static void depth_changes_on_request(void) {
    uint8_t pixels[2] = {1, 255};
    uint16_t result[2];
    imgconv_image in = grey(pixels, 2, 1), out;
    imgconv_job *job = JOB("blur", "0", "type", "u16", "repeat", "2");
    CHECK(imgconv_result_shape(job, &in, &out, NULL) == IMGCONV_OK);
    out.pixels = result;
    CHECK(out.maxval == 65535 && imgconv_filter_buffer(job, &in, &out, NULL, NULL) == IMGCONV_OK &&
          result[0] == 257 && result[1] == 65535);
    imgconv_free(job);
}

static void wrong_settings_are_values(void) {
    imgconv_job *job = JOB("threads", "1");
    imgconv_error error;
    CHECK(imgconv_prepare(job, &error) == IMGCONV_BAD_CALL && strstr(error.message, "no filter"));
    CHECK(imgconv_set(job, "blurr", "1", &error) == IMGCONV_BAD_CALL && strstr(error.message, "blurr"));
    CHECK(imgconv_set(job, "blur", NULL, &error) == IMGCONV_BAD_CALL && strstr(error.message, "value"));
    CHECK(imgconv_set(job, "sobel", "1", NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_set(job, "blur", "x", NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_set(job, "blur", "1", NULL) == IMGCONV_OK && imgconv_prepare(job, NULL) == IMGCONV_OK);
    CHECK(imgconv_set(job, "kernel", "no-such-kernel", NULL) == IMGCONV_OK);
    CHECK(imgconv_prepare(job, &error) == IMGCONV_FAILED && strstr(error.message, "no-such-kernel"));
    imgconv_free(job);
    imgconv_free(NULL);
}

static void a_refused_setting_changes_nothing(void) {
    uint8_t pixels[4] = {1, 2, 3, 4}, result[4];
    const imgconv_image in = grey(pixels, 2, 2), out = grey(result, 2, 2);
    imgconv_job *job = JOB("kernel", "0 0 0;0 0 1;0 0 0");
    CHECK(imgconv_set(job, "crop", "1x", NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_set(job, "dilation", "2x", NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_filter_buffer(job, &in, &out, NULL, NULL) == IMGCONV_OK);
    CHECK(memcmp(result, (uint8_t[]){2, 0, 4, 0}, sizeof result) == 0);
    imgconv_free(job);
}

static void wrong_buffers_are_values(void) {
    uint16_t pixels[8] = {0}, result[8];
    const imgconv_image in = grey(pixels, 2, 2), out = grey(result, 2, 2);
    imgconv_job *job = JOB("blur", "1");
    CHECK(is_refused(job, in, in, "overlaps"));
    CHECK(is_refused(job, in, grey(result, 2, 1), "2x2"));
    CHECK(is_refused(job, grey(NULL, 2, 2), out, "pixels"));
    CHECK(is_refused(job, grey(pixels, -2, 2), out, ""));
    CHECK(is_refused(job, (imgconv_image){pixels, 1, 2, 2, 1, IMGCONV_U8, 255, 0, 0}, out, "stride"));
    CHECK(is_refused(job, (imgconv_image){pixels, 5, 2, 2, 1, IMGCONV_U16, 255, 0, 0}, out, "aligned"));
    CHECK(is_refused(job, (imgconv_image){pixels, 0, 2, 2, 1, IMGCONV_U8, 256, 0, 0}, out, "maxval"));
    CHECK(is_refused(job, (imgconv_image){pixels, 0, 2, 2, 1, IMGCONV_U8, 255, 1, 0}, out, "alpha"));
    CHECK(is_refused(job, (imgconv_image){pixels, 0, 2, 2, 1, (imgconv_type)9, 0, 0, 0}, out, "type"));
    CHECK(
        is_refused(job, (imgconv_image){pixels, (size_t)-2, 2, 2, 1, IMGCONV_U8, 255, 0, 0}, out, "stride"));
    imgconv_free(job);
}

/* Sums are sized from maxval, so a larger sample would give results that differ between back ends. */
static void samples_above_maxval_are_refused(void) {
    uint16_t pixels[2] = {1023, 1024}, result[2];
    imgconv_image in = {pixels, 0, 2, 1, 1, IMGCONV_U16, 1023, 0, 0}, out = in;
    out.pixels = result;
    imgconv_job *job = JOB("blur", "0");
    CHECK(is_refused(job, in, out, "1024"));
    pixels[1] = 0;
    CHECK(imgconv_filter_buffer(job, &in, &out, NULL, NULL) == IMGCONV_OK && result[0] == 1023);
    imgconv_free(job);
}

static void an_absent_device_is_a_note_or_an_error(void) {
    uint8_t pixel = 9, result = 0;
    imgconv_image in = grey(&pixel, 1, 1), out = grey(&result, 1, 1);
    imgconv_job *job = JOB("blur", "1", "backend", "gpu", "device", "63");
    note_count = 0;
    for (int i = 0; i < 2; i++) {
        CHECK(imgconv_filter_buffer(job, &in, &out, NULL, NULL) == IMGCONV_OK && result == 1);
    }
    CHECK(note_count == 1);
    in.on_device = 1;
    CHECK(imgconv_filter_buffer(job, &in, &out, NULL, NULL) == IMGCONV_UNAVAILABLE);
    imgconv_free(job);
}

static void files_in_and_out(void) {
    char path[] = "/tmp/imgconv-api-XXXXXX", text[16] = "";
    const int descriptor = mkstemp(path);
    if (!CHECK(descriptor >= 0)) {
        return;
    }
    CHECK(write(descriptor, "1 2\n3 4\n", 8) == 8 && close(descriptor) == 0);
    imgconv_job *job = JOB("kernel", "-3");
    imgconv_report report;
    CHECK(imgconv_filter_file(job, path, path, &report, NULL) == IMGCONV_OK && report.width == 2);
    FILE *file = fopen(path, "r");
    if (CHECK(file)) {
        CHECK(fread(text, 1, sizeof text - 1, file) > 0 && strcmp(text, "-3 -6\n-9 -12\n") == 0);
        fclose(file);
    }
    unlink(path);
    imgconv_error error;
    CHECK(imgconv_filter_file(job, path, NULL, NULL, &error) == IMGCONV_FAILED &&
          strstr(error.message, path));
    imgconv_free(job);
}

typedef struct {
    imgconv_job *job;
    uint8_t level, pixels[SIDE * SIDE * 2], result[SIDE * SIDE * 2];
    bool right;
} Caller;

static void *filter_flat_images(void *context) {
    Caller *caller = context;
    const imgconv_image in = grey(caller->pixels, SIDE, 2 * SIDE), out = grey(caller->result, SIDE, 2 * SIDE);
    caller->right = true;
    for (int round = 0; round < 3; round++) {
        memset(caller->pixels, caller->level + round, sizeof caller->pixels);
        caller->right &= imgconv_filter_buffer(caller->job, &in, &out, NULL, NULL) == IMGCONV_OK &&
                         memcmp(caller->pixels, caller->result, sizeof caller->pixels) == 0;
    }
    return NULL;
}

static void threads_share_one_job(void) {
    static Caller callers[THREADS];
    pthread_t threads[THREADS];
    imgconv_job *job = JOB("border", "wrap", "kernel", "disc5", "unsharp", "1", "threads", "3");
    int started = 0;
    for (; started < THREADS; started++) {
        callers[started].job = job;
        callers[started].level = (uint8_t)(50 * started);
        if (!CHECK(pthread_create(&threads[started], NULL, filter_flat_images, &callers[started]) == 0)) {
            break;
        }
    }
    for (int i = 0; i < started; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0 && callers[i].right);
    }
    imgconv_free(job);
}

int main(void) {
    RUN(padding_is_neither_read_nor_written);
    RUN(a_view_may_end_without_padding);
    RUN(a_matrix_gives_signed_results);
    RUN(depth_changes_on_request);
    RUN(wrong_settings_are_values);
    RUN(a_refused_setting_changes_nothing);
    RUN(wrong_buffers_are_values);
    RUN(samples_above_maxval_are_refused);
    RUN(an_absent_device_is_a_note_or_an_error);
    RUN(files_in_and_out);
    RUN(threads_share_one_job);
    return check_summary();
}
