/* The library inside a program that forks, closes pipes, sets a locale, calls back or runs out of memory. */
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "child.h"
#include "codec_files.h"
#include "imgconv.h"

enum { SIDE = 600 };

/* The linker sends the library's allocations through here. The one that takes the count to 0 fails. */
static atomic_int allocations_left;

static bool may_allocate(void) {
    return allocations_left <= 0 || --allocations_left > 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define WRAP(result, name, parameters, arguments, failure)                                                   \
    result __real_##name parameters;                                                                         \
    result __wrap_##name parameters;                                                                         \
    result __wrap_##name parameters {                                                                        \
        return may_allocate() ? __real_##name arguments : (failure);                                         \
    }
WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *block, size_t size), (block, size), NULL)
WRAP(int, posix_memalign, (void **block, size_t alignment, size_t size), (block, alignment, size), ENOMEM)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static imgconv_job *job_with(const char *name, const char *value, imgconv_text_function *on_note,
                             void *context) {
    imgconv_job *job = imgconv_new(on_note, context);
    CHECK(imgconv_set(job, name, value, NULL) == IMGCONV_OK &&
          imgconv_set(job, "backend", "cpu", NULL) == IMGCONV_OK);
    return job;
}

/* For a job that leaves a flat image as it is. */
static bool keeps_flat(imgconv_job *job) {
    uint8_t *pixels = calloc(2, (size_t)SIDE * SIDE);
    if (!pixels) {
        return false;
    }
    imgconv_image in = {memset(pixels, 77, (size_t)SIDE * SIDE), 0, SIDE, SIDE, 1, IMGCONV_U8, 255, 0, 0},
                  out = in;
    out.pixels = pixels + (size_t)SIDE * SIDE;
    const bool kept = imgconv_filter_buffer(job, &in, &out, NULL, NULL) == IMGCONV_OK &&
                      memcmp(pixels, out.pixels, (size_t)SIDE * SIDE) == 0;
    free(pixels);
    return kept;
}

static void null_arguments_are_wrong_calls(void) {
    uint8_t pixel = 0;
    imgconv_image image = {&pixel, 0, 1, 1, 1, IMGCONV_U8, 255, 0, 0}, shape;
    imgconv_error error;
    imgconv_job *job = job_with("blur", "1", NULL, NULL);
    CHECK(imgconv_set(NULL, "blur", "1", &error) == IMGCONV_BAD_CALL && strstr(error.message, "job"));
    CHECK(imgconv_set(job, NULL, "1", &error) == IMGCONV_BAD_CALL && strstr(error.message, "name"));
    CHECK(imgconv_prepare(NULL, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_filter_file(NULL, "a", "b", NULL, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_filter_file(job, NULL, "b", NULL, &error) == IMGCONV_BAD_CALL &&
          strstr(error.message, "input"));
    CHECK(imgconv_result_shape(NULL, &image, &shape, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_result_shape(job, NULL, &shape, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_result_shape(job, &image, NULL, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_filter_buffer(NULL, &image, &image, NULL, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_filter_buffer(job, NULL, &image, NULL, NULL) == IMGCONV_BAD_CALL);
    CHECK(imgconv_filter_buffer(job, &image, NULL, NULL, NULL) == IMGCONV_BAD_CALL);
    imgconv_free(job);
}

static atomic_bool stop_filtering;

static void *filter_until_stopped(void *job) {
    while (!stop_filtering && keeps_flat(job)) {
    }
    return NULL;
}

static void use_inherited_job(void *job) {
    CHECK(keeps_flat(job) && keeps_flat(job));
    CHECK(imgconv_set(job, "gaussian", "2", NULL) == IMGCONV_OK && keeps_flat(job));
    imgconv_free(job);
}

static void a_child_of_fork_goes_on(void) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    const bool can_fork = false;
#else
    const char *runner = getenv("RUNNER");
    const bool can_fork = !runner || !*runner;
#endif
    if (!can_fork) {
        check_skip("fork among threads", "sanitizers and emulators do not survive it themselves");
        return;
    }
    imgconv_job *job = job_with("gaussian", "1", NULL, NULL);
    CHECK(imgconv_set(job, "threads", "4", NULL) == IMGCONV_OK && keeps_flat(job));
    CHECK(passes_in_child(use_inherited_job, job));
    pthread_t busy;
    if (CHECK(pthread_create(&busy, NULL, filter_until_stopped, job) == 0)) {
        for (int i = 0; i < 30 && CHECK(passes_in_child(use_inherited_job, job)); i++) {
        }
        stop_filtering = true;
        pthread_join(busy, NULL);
    }
    imgconv_free(job);
}

typedef struct {
    imgconv_job *job;
    int notes, depth;
} Listener;

static void call_back_in(void *context, const char *line) {
    Listener *listener = context;
    listener->notes += line[0] != '\0';
    CHECK(++listener->depth == 1);
    CHECK(keeps_flat(listener->job));
    CHECK(imgconv_filter_file(listener->job, "colour.ppm", "inner.pgm", NULL, NULL) == IMGCONV_OK);
    CHECK(imgconv_set(listener->job, "blur", "1", NULL) == IMGCONV_BAD_CALL);
    listener->depth--;
}

static void free_the_job(void *context, const char *line) {
    Listener *listener = context;
    listener->notes += line[0] != '\0';
    imgconv_free(listener->job);
}

/* Preparing gives one note, of the radius, and writing grey another. */
static void a_callback_may_call_its_job(void) {
    imgconv_text_function *const callbacks[] = {call_back_in, free_the_job};
    for (int i = 0; i < 2; i++) {
        Listener listener = {0};
        listener.job = job_with("gaussian", "5,2", callbacks[i], &listener);
        CHECK(imgconv_filter_file(listener.job, "colour.ppm", "out.pgm", NULL, NULL) == IMGCONV_OK);
        CHECK(listener.notes == 2 - i);
        imgconv_free(i == 0 ? listener.job : NULL);
    }
}

static void write_where_signals_are_raised(void *job) {
    int ends[2];
    char path[32];
    imgconv_error error;
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    const int saved = dup(STDOUT_FILENO);
    if (!CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0)) {
        return;
    }
    const imgconv_status status = imgconv_filter_file(job, "colour.ppm", "-", NULL, &error);
    dup2(saved, STDOUT_FILENO);
    CHECK(status == IMGCONV_FAILED && strstr(error.message, strerror(EPIPE)));
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    for (int i = 0; i < 2; i++) {
        snprintf(path, sizeof path, "large.%s", i ? "npy" : "txt");
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){130, limit.rlim_max});
        const imgconv_status limited = imgconv_filter_file(job, "colour.ppm", path, NULL, &error);
        setrlimit(RLIMIT_FSIZE, &limit);
        CHECK(limited == IMGCONV_FAILED && strstr(error.message, strerror(EFBIG)));
    }
}

static void shout(void *unused, const char *line) {
    (void)unused;
    CHECK(write(STDERR_FILENO, line, strlen(line)) < 0);
}

static void write_with_descriptors_closed(void *unused) {
    (void)unused;
    close(STDIN_FILENO);
    close(STDERR_FILENO);
    CHECK(imgconv_filter_file(job_with("kernel", "9", shout, NULL), "colour.ppm", "out.ppm", NULL, NULL) ==
          IMGCONV_OK);
}

static void broken_outputs_spare_the_program(void) {
    imgconv_job *job = job_with("blur", "1", NULL, NULL);
    CHECK(passes_in_child(write_where_signals_are_raised, job));
    CHECK(passes_in_child(write_with_descriptors_closed, NULL));
    imgconv_free(job);
}

static void the_checksum_ignores_the_locale(void) {
    if (!setlocale(LC_ALL, "de_DE.UTF-8") || *localeconv()->decimal_point != ',') {
        check_skip("a decimal comma", "the locale de_DE.UTF-8 is not installed");
        return;
    }
    double pixel = 2.5, result;
    imgconv_image in = {&pixel, 0, 1, 1, 1, IMGCONV_F64, 0, 0, 0}, out = in;
    out.pixels = &result;
    imgconv_job *job = job_with("kernel", "0.5", NULL, NULL);
    imgconv_report report;
    CHECK(imgconv_set(job, "checksum", NULL, NULL) == IMGCONV_OK &&
          imgconv_set(job, "bias", "0.5", NULL) == IMGCONV_OK);
    CHECK(imgconv_filter_buffer(job, &in, &out, &report, NULL) == IMGCONV_OK &&
          strcmp(report.checksum, "1.750000") == 0);
    CHECK(*localeconv()->decimal_point == ',');
    imgconv_free(job);
    setlocale(LC_ALL, "C");
}

/* Fails each allocation of a run in turn. */
static void starve(const char *input, const char *output) {
    for (int spared = 0;; spared++) {
        imgconv_job *job = job_with("unsharp", "1", NULL, NULL);
        imgconv_error error;
        unlink(output);
        allocations_left = spared + 1;
        const imgconv_status status = imgconv_filter_file(job, input, output, NULL, &error);
        const bool none_failed = atomic_exchange(&allocations_left, 0) > 0;
        imgconv_free(job);
        CHECK((status == IMGCONV_OK) == (access(output, F_OK) == 0));
        if (none_failed) {
            return;
        }
    }
}

static void any_allocation_may_fail(void) {
    static const char *const extensions[] = {"pam", "png", "jpg", "tif", "bmp", "tga", "hdr", "npy", "txt"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        char name[16];
        snprintf(name, sizeof name, "starved.%s", extensions[i]);
        starve("colour.ppm", name);
        starve(name, "again.npy");
    }
}

/* Then, with all of them granted, a further run asks for none. */
static void any_allocation_of_a_plan_may_fail(void) {
    uint8_t in[2][3][8][8] = {0}, out[sizeof in];
    const imgconv_image image = {NULL, 0, 8, 8, 3, IMGCONV_U8, 255, 0, 0};
    const imgconv_steps planar = {sizeof in[0], sizeof in[0][0][0], 1, sizeof in[0][0]};
    for (int spared = 0, none_failed = false; !none_failed; spared++) {
        imgconv_job *job = job_with("unsharp", "1", NULL, NULL);
        imgconv_plan *plan = NULL;
        allocations_left = spared + 1;
        const bool done = !imgconv_set_kernel(job, (double[]){1, 2}, 1, (int[]){2}, NULL) &&
                          !imgconv_plan_new(job, &image, 2, &planar, NULL, &plan, NULL) &&
                          !imgconv_plan_run(plan, in, out, NULL, NULL);
        none_failed = atomic_exchange(&allocations_left, 1) > 0;
        CHECK(!none_failed ||
              (done && !imgconv_plan_run(plan, in, out, NULL, NULL) && allocations_left == 1));
        allocations_left = 0;
        imgconv_plan_free(plan);
        imgconv_free(job);
    }
}

int main(void) {
    enter_scratch_folder();
    char picture[11 + 9 * 9 * 3] = "P6 9 9 255\n";
    memset(picture + 11, 'a', sizeof picture - 11);
    put_file("colour.ppm", picture, sizeof picture);
    RUN(null_arguments_are_wrong_calls);
    RUN(broken_outputs_spare_the_program);
    RUN(a_callback_may_call_its_job);
    RUN(the_checksum_ignores_the_locale);
    RUN(any_allocation_may_fail);
    RUN(any_allocation_of_a_plan_may_fail);
    RUN(a_child_of_fork_goes_on);
    return check_summary();
}
