/* What the small random jobs cannot reach on a GPU: images of many waves of tiles, images taller than one
 * launch, the caller's device memory and context, and a card that is nearly full. The CPU back end supplies
 * the expected bytes. Filling the card would upset its other users, so those tests run only with
 * TEST_FULL_GPU set. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "child.h"
#include "core/dynlib.h"
#include "core/threads.h"
#include "gpu.h"
#include "random_job.h"

#ifdef HAVE_CUDA

typedef const char *Settings[10]; /* names and values in turn */

static const GpuDevice *device;
static char last_note[1024];

static void remember(void *unused, const char *line) {
    (void)unused;
    snprintf(last_note, sizeof last_note, "%s", line);
}

static size_t bytes_per_row(const imgconv_image *image) {
    return (size_t)image->width * (size_t)image->channels;
}

static size_t total_bytes(const imgconv_image *image) {
    return bytes_per_row(image) * (size_t)image->height;
}

static imgconv_image noise(int width, int height, int channels, uint64_t seed) {
    imgconv_image image = {NULL, 0, width, height, channels, IMGCONV_U8, 255, channels == 4, 0};
    uint8_t *pixels = image.pixels = must(allocate(total_bytes(&image), 1, &setup_error));
    for (size_t i = 0; i < total_bytes(&image); i++) {
        pixels[i] = (uint8_t)random_bits(&seed);
    }
    return image;
}

static imgconv_status filter(const Settings filters, const Settings options, const imgconv_image *in,
                             const imgconv_image *out, imgconv_report *report) {
    imgconv_job *job = must(imgconv_new(remember, NULL));
    for (int i = 0; filters[i]; i += 2) {
        CHECK(imgconv_set(job, filters[i], filters[i + 1], NULL) == IMGCONV_OK);
    }
    for (int i = 0; options[i]; i += 2) {
        CHECK(imgconv_set(job, options[i], options[i + 1], NULL) == IMGCONV_OK);
    }
    const imgconv_status status = imgconv_filter_buffer(job, in, out, report, &setup_error);
    imgconv_free(job);
    return status;
}

/* An input, the CPU's result, and room for another. */
typedef struct {
    imgconv_image in, expected, out;
} Trial;

static Trial trial_begin(const Settings filters, int width, int height, int channels) {
    const Trial trial = {noise(width, height, channels, 1), noise(width, height, channels, 2),
                         noise(width, height, channels, 3)};
    CHECK(filter(filters, (Settings){"backend", "cpu"}, &trial.in, &trial.expected, NULL) == IMGCONV_OK);
    return trial;
}

/* Also spoils the result, ready for the next run. */
static bool trial_matches(const Trial *trial) {
    const bool same = memcmp(trial->out.pixels, trial->expected.pixels, total_bytes(&trial->out)) == 0;
    memset(trial->out.pixels, 0xa5, total_bytes(&trial->out));
    return same;
}

static void trial_end(const Trial *trial) {
    free(trial->in.pixels);
    free(trial->expected.pixels);
    free(trial->out.pixels);
}

static void compare_families(int width, int height, int channels) {
    static const Settings jobs[] = {
        {"kernel", "sharpen", "border", "wrap"}, {"kernel", "sharpen11", "border", "reflect101"},
        {"kernel", "disc5", "dilation", "3"},    {"blur", "2", "border", "replicate"},
        {"blur", "150", "border", "symmetric"},  {"gaussian", "3"},
        {"unsharp", "1", "sobel", NULL},
    };
    static const char *const backends[] = {"gpu-global", "gpu-shared", "gpu-tensor", "gpu-tiled"};
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        const Trial trial = trial_begin(jobs[i], width, height, channels);
        for (size_t j = 0; j < 2 * COUNT_OF(backends); j++) {
            imgconv_report report; /* asking for one makes the threads take turns */
            /* A plain tile of the widest box fits every card's 48 KB only with a small block. */
            const bool small = !strcmp(backends[j / 2], "gpu-tiled") && !strcmp(jobs[i][1], "150");
            Settings options = {"backend", backends[j / 2], "no-fallback", NULL};
            const char **next = options + 4;
            if (small) {
                *next++ = "block", *next++ = "4";
            }
            if (j % 2) {
                *next++ = "repeat", *next++ = "1";
            }
            if (!CHECK(filter(jobs[i], options, &trial.in, &trial.out, i % 2 ? &report : NULL) ==
                           IMGCONV_OK &&
                       trial_matches(&trial))) {
                printf("%s %s on %s, %s %s\n", jobs[i][0], jobs[i][1], backends[j / 2],
                       j % 2 ? "resident" : "in bands", setup_error.message);
            }
        }
        trial_end(&trial);
    }
}

static void many_waves_of_tiles(void) {
    compare_families(2999, 1501, 3);
    compare_families(1700, 1300, 4);
}

static void more_bands_than_lanes(void) {
    compare_families(5001, 4500, 3);
}

static void taller_than_one_launch(void) {
    compare_families(7, 140001, 3);
    compare_families(1, 2200001, 1);
    static const Settings widest_dilation = {"kernel", "1 2;3 4", "dilation", "65536", "divisor", "10"};
    const Trial trial = trial_begin(widest_dilation, 8, 70000, 1);
    CHECK(filter(widest_dilation, (Settings){"backend", "gpu", "no-fallback"}, &trial.in, &trial.out, NULL) ==
              IMGCONV_OK &&
          trial_matches(&trial));
    trial_end(&trial);
}

enum { CONCURRENT_JOBS = 4 };

static void run_own_weights(void *context, int thread) {
    static const char *const kernels[CONCURRENT_JOBS] = {"sharpen11", "disc11", "motion11", "gaussian11"};
    const Trial *trial = (const Trial *)context + thread;
    imgconv_job *job = must(imgconv_new(NULL, NULL));
    bool right = !imgconv_set(job, "kernel", kernels[thread], NULL) &&
                 !imgconv_set(job, "no-fallback", NULL, NULL) && !imgconv_set(job, "cpu", NULL, NULL) &&
                 !imgconv_filter_buffer(job, &trial->in, &trial->expected, NULL, NULL) &&
                 !imgconv_set(job, "backend", "gpu-tiled", NULL);
    for (int run = 0; right && run < 50; run++) {
        right = !imgconv_filter_buffer(job, &trial->in, &trial->out, run % 2 ? &(imgconv_report){0} : NULL,
                                       NULL) &&
                trial_matches(trial);
    }
    CHECK(right);
    imgconv_free(job);
}

static void jobs_take_turns_at_constant_memory(void) {
    Trial trials[CONCURRENT_JOBS];
    for (int i = 0; i < CONCURRENT_JOBS; i++) {
        trials[i] = trial_begin((Settings){"blur", "0"}, 900, 700, 3);
    }
    run_in_parallel(CONCURRENT_JOBS, run_own_weights, trials);
    for (int i = 0; i < CONCURRENT_JOBS; i++) {
        trial_end(&trials[i]);
    }
}

/* Filters from and to every mix of host and device memory. The device's images are at `rooms`. */
static void compare_memories(const Settings filters, const Settings options, const Trial *trial,
                             GpuStream *stream, const Rows rooms[2], imgconv_report *report) {
    const size_t row = bytes_per_row(&trial->in);
    const int height = trial->in.height;
    imgconv_image in = trial->in, out = trial->out;
    in.pixels = rooms[0].data;
    out.pixels = rooms[1].data;
    in.stride = out.stride = rooms[0].stride;
    in.on_device = out.on_device = 1;
    CHECK(gpu_copy(stream, in.pixels, in.stride, trial->in.pixels, row, row, height, &setup_error) &&
          gpu_wait(stream, &setup_error));
    CHECK(filter(filters, options, &in, &trial->out, report) == IMGCONV_OK && trial_matches(trial));
    for (int from_host = 0; from_host < 2; from_host++) {
        CHECK(gpu_copy(stream, out.pixels, out.stride, trial->out.pixels, row, row, height, &setup_error) &&
              gpu_wait(stream, &setup_error));
        CHECK(filter(filters, options, from_host ? &trial->in : &in, &out, report) == IMGCONV_OK);
        CHECK(gpu_copy(stream, trial->out.pixels, row, out.pixels, out.stride, row, height, &setup_error) &&
              gpu_wait(stream, &setup_error) && trial_matches(trial));
        CHECK(!report || (report->ms.filter > 0 && report->threads == 1));
        /* Whether other rows are used in place depends on the kernels that the card has. */
        const bool is_in_place = gpu_rows_aligned(&rooms[0]);
        if (report && (is_in_place || strcmp(report->backend, "gpu-tiled") == 0)) {
            CHECK((report->ms.upload == 0) == (is_in_place && !from_host) &&
                  (report->ms.download == 0) == is_in_place);
        }
    }
}

static void callers_device_memory(void) {
    static const Settings filters = {"kernel", "sharpen11", "border", "wrap", "blur", "1"},
                          options[] = {{NULL}, {"repeat", "40"}, {"backend", "gpu-tiled"}};
    const Trial trial = trial_begin(filters, 333, 217, 3);
    const size_t row = bytes_per_row(&trial.in);
    GpuStream *stream = must(gpu_stream_open(device, &setup_error));
    Rows rooms[2] = {{.count = trial.in.height}, {.count = trial.in.height}};
    const bool reserved = CHECK(gpu_reserve_rows(stream, 0, row + 1, &rooms[0], &setup_error) &&
                                gpu_reserve_rows(stream, 1, row + 1, &rooms[1], &setup_error));
    const Rows misaligned[2] = {{rooms[0].data + 1, .stride = row}, {rooms[1].data + 1, .stride = row}};
    for (size_t i = 0; reserved && i < 4 * COUNT_OF(options); i++) {
        compare_memories(filters, options[i / 4], &trial, stream, i % 2 ? misaligned : rooms,
                         i / 2 % 2 ? &(imgconv_report){0} : NULL);
    }
    gpu_stream_close(stream);
    trial_end(&trial);
}

static void memory_that_is_not_the_devices_is_refused(void) {
    static const Settings filters = {"blur", "1"};
    const Trial trial = trial_begin(filters, 64, 64, 1);
    imgconv_image claimed = trial.in;
    claimed.on_device = 1;
    CHECK(filter(filters, (Settings){NULL}, &claimed, &trial.out, NULL) == IMGCONV_BAD_CALL &&
          strstr(setup_error.message, "CUDA memory"));
    CHECK(filter(filters, (Settings){"backend", "gpu", "no-fallback"}, &trial.in, &trial.out, NULL) ==
              IMGCONV_OK &&
          trial_matches(&trial));
    /* One card can stand in for two, since only its index is compared. */
    GpuStream *stream = must(gpu_stream_open(device, &setup_error));
    Rows rows = {.count = 1};
    GpuDevice other = *device;
    other.index++;
    CHECK(gpu_reserve_rows(stream, 0, 64, &rows, &setup_error) &&
          gpu_check_memory(device, rows.data, 64, &setup_error));
    CHECK(!gpu_check_memory(&other, rows.data, 64, &setup_error) &&
          strstr(setup_error.message, "is on GPU 0"));
    gpu_stream_close(stream);
    trial_end(&trial);
}

static void the_callers_context_stays_current(void) {
    int (*create)(void **context, unsigned flags, int device), (*get)(void **context),
        (*destroy)(void *context);
    const Symbol symbols[] = {
        {"cuCtxCreate_v2", &create}, {"cuCtxGetCurrent", &get}, {"cuCtxDestroy_v2", &destroy}};
    void *own, *current;
    if (!CHECK(dynlib_load("libcuda.so.1", symbols, COUNT_OF(symbols), &setup_error) &&
               create(&own, 0, 0) == 0)) {
        return;
    }
    static const Settings filters = {"gaussian", "9", "sobel", NULL};
    const Trial trial = trial_begin(filters, 300, 200, 3);
    for (int repeat = 0; repeat < 2; repeat++) {
        const Settings options = {"backend", "gpu", "no-fallback", NULL, repeat ? "repeat" : NULL, "2"};
        CHECK(filter(filters, options, &trial.in, &trial.out, &(imgconv_report){0}) == IMGCONV_OK &&
              trial_matches(&trial));
        CHECK(get(&current) == 0 && current == own);
    }
    CHECK(destroy(own) == 0);
    trial_end(&trial);
}

typedef struct {
    imgconv_job *job;
    Trial trial;
    const char *backend; /* that should run */
} Inherited;

static void run_inherited(void *context) {
    const Inherited *inherited = context;
    imgconv_report report;
    CHECK(imgconv_filter_buffer(inherited->job, &inherited->trial.in, &inherited->trial.out, &report, NULL) ==
          IMGCONV_OK);
    CHECK(trial_matches(&inherited->trial) && strcmp(report.backend, inherited->backend) == 0);
}

static void run_inherited_in_child(void *context) {
    Inherited *inherited = context;
    inherited->backend = "cpu";
    run_inherited(inherited);
    CHECK(strstr(last_note, "fork()"));
    imgconv_free(inherited->job);
}

static void a_child_of_fork_moves_to_the_cpu(void) {
    Inherited inherited = {must(imgconv_new(remember, NULL)),
                           trial_begin((Settings){"blur", "1"}, 999, 777, 3), "gpu-shared"};
    CHECK(!imgconv_set(inherited.job, "blur", "1", NULL) &&
          !imgconv_set(inherited.job, "backend", "gpu-shared", NULL));
    run_inherited(&inherited);
    CHECK(passes_in_child(run_inherited_in_child, &inherited));
    run_inherited(&inherited);
    imgconv_free(inherited.job);
    trial_end(&inherited.trial);
}

enum { MEGABYTE = 1 << 20, HOARDS = 4 };

static void fill_the_card(GpuStream *hoards[HOARDS]) {
    for (int i = 0; i < HOARDS; i++) {
        hoards[i] = must(gpu_stream_open(device, &setup_error));
    }
    Rows wanted = {.count = (int)(device->memory / MEGABYTE)};
    for (int i = 0; i < HOARDS; i++) {
        for (int slot = 0; slot < GPU_SLOTS; slot++) {
            while (wanted.count > 0 && !gpu_reserve_rows(hoards[i], slot, MEGABYTE, &wanted, &setup_error)) {
                wanted.count /= 2;
            }
        }
    }
}

/* Another process fills the card and then ends. This must run before CUDA starts here. */
static void a_full_card_is_tried_again(void *unused) {
    (void)unused;
    int filled[2];
    const pid_t hoarder = CHECK(pipe(filled) == 0) ? fork() : -1;
    if (hoarder == 0) {
        GpuStream *hoards[HOARDS];
        device = must((void *)gpu_open(0, &setup_error));
        fill_the_card(hoards);
        if (write(filled[1], "", 1) == 1) {
            sleep(60);
        }
        _exit(0);
    }
    if (!CHECK(hoarder > 0)) {
        return;
    }
    char byte;
    CHECK(close(filled[1]) == 0 && read(filled[0], &byte, 1) == 1);
    CHECK(!gpu_open(0, &setup_error) && strstr(setup_error.message, "out of GPU memory"));
    CHECK(kill(hoarder, SIGKILL) == 0 && waitpid(hoarder, NULL, 0) == hoarder);
    CHECK(gpu_open(0, &setup_error));
}

static void image_larger_than_free_memory(void) {
    enum { LEFT_FREE = 128 };
    if (!getenv("TEST_FULL_GPU")) {
        check_skip("a nearly full GPU", "TEST_FULL_GPU is not set");
        return;
    }
    static const Settings filters = {"kernel", "sharpen5"};
    const Trial trial = trial_begin(filters, 10000, 8000, 3);
    GpuStream *spare = must(gpu_stream_open(device, &setup_error)), *hoards[HOARDS];
    CHECK(gpu_reserve_rows(spare, 0, MEGABYTE, &(Rows){.count = LEFT_FREE}, &setup_error));
    fill_the_card(hoards);
    gpu_stream_close(spare);
    imgconv_report report;
    CHECK(filter(filters, (Settings){"backend", "gpu", "threads", "4", "no-fallback"}, &trial.in, &trial.out,
                 NULL) == IMGCONV_OK &&
          trial_matches(&trial));
    CHECK(filter(filters, (Settings){"backend", "gpu", "repeat", "1", "no-fallback"}, &trial.in, &trial.out,
                 NULL) == IMGCONV_UNAVAILABLE);
    CHECK(strstr(setup_error.message, "out of GPU memory"));
    CHECK(filter(filters, (Settings){"backend", "gpu", "repeat", "1"}, &trial.in, &trial.out, &report) ==
              IMGCONV_OK &&
          trial_matches(&trial));
    CHECK(strcmp(report.backend, "cpu") == 0 && strstr(last_note, "out of GPU memory"));
    for (int i = 0; i < HOARDS; i++) {
        gpu_stream_close(hoards[i]);
    }
    trial_end(&trial);
}

#define RUN_ON_GPU(test) (device ? test() : check_skip(#test, absence.message), check_count(#test))

int main(void) {
    if (getenv("TEST_FULL_GPU")) {
        CHECK(passes_in_child(a_full_card_is_tried_again, NULL));
    } else {
        check_skip("a GPU that comes free", "TEST_FULL_GPU is not set");
    }
    check_count("a_full_card_is_tried_again");
    Error absence;
    device = gpu_open(0, &absence);
    RUN_ON_GPU(many_waves_of_tiles);
    RUN_ON_GPU(more_bands_than_lanes);
    RUN_ON_GPU(taller_than_one_launch);
    RUN_ON_GPU(jobs_take_turns_at_constant_memory);
    RUN_ON_GPU(callers_device_memory);
    RUN_ON_GPU(memory_that_is_not_the_devices_is_refused);
    RUN_ON_GPU(the_callers_context_stays_current);
    RUN_ON_GPU(a_child_of_fork_moves_to_the_cpu);
    RUN_ON_GPU(image_larger_than_free_memory);
    return check_summary();
}

#else

int main(void) {
    check_skip("the GPU's tests", "this build has no CUDA");
    check_count("gpu");
    return check_summary();
}

#endif
