/* Every row of the CPU's and the GPU's tables against the reference, on the seeded random jobs that it
 * accepts, with guard bytes. A row that exists here and accepts none has failed, and so has a GPU kernel that
 * is never launched. usage: test_backends [JOBS [FIRST_SEED [NAME]]], where NAME picks the subjects whose
 * names hold it. */
#include <stdlib.h>
#include <string.h>

#include "backend/table.h"
#include "check.h"
#include "gpu_kernels.h"
#include "random_job.h"

enum { DEFAULT_JOBS = 1500, GUARD = 0xa5, MARGIN = 256, MOST_SUBJECTS = 96, MOST_REPORTS = 8 };

/* In a short run, further jobs are drawn for the rows that chance has left with too few. */
enum { FEWEST_RUNS = 3, MOST_EXTRA_JOBS = 5000 };

typedef struct {
    char name[64];
    BackendOptions options;
    Workspace workspace;
    int ran, wrong;
} Subject;

/* Rows with guard bytes before, between and after them. */
typedef struct {
    uint8_t *block;
    size_t size;
    Rows rows;
} Guarded;

static Guarded guarded_rows(const ImageFormat *format, Rows which, size_t gap_samples) {
    const size_t gap = gap_samples * sample_size(format->type), stride = row_bytes(format) + gap;
    const size_t size = stride * (size_t)which.count + gap + 2 * (size_t)MARGIN;
    uint8_t *block = memset(must(allocate(size, 1, &setup_error)), GUARD, size);
    return (Guarded){block, size, {block + MARGIN + gap, stride, which.first, which.count}};
}

static bool guards_intact(const Guarded *guarded, const ImageFormat *format) {
    const size_t start = (size_t)(guarded->rows.data - guarded->block), stride = guarded->rows.stride;
    for (size_t i = 0; i < guarded->size; i++) {
        const bool inside = i >= start && i - start < stride * (size_t)guarded->rows.count &&
                            (i - start) % stride < row_bytes(format);
        if (!inside && guarded->block[i] != GUARD) {
            return false;
        }
    }
    return true;
}

static bool band_agrees(const RandomJob *job, const Rows *got, const Rows *expected, Error *error) {
    const ImageFormat *format = &job->plan.out;
    for (int y = got->first; y < got->first + got->count; y++) {
        const uint8_t *a = row_at(got, y, format->height), *b = row_at(expected, y, format->height);
        for (size_t i = 0; i < row_samples(format); i++) {
            if (!random_job_agrees(job, a, b, i)) {
                return FAIL(error, "row %d (band from %d) sample %zu is %.17g, not %.17g", y, got->first, i,
                            load_real(a, format->type, i), load_real(b, format->type, i));
            }
        }
    }
    return true;
}

/* The band gets only the input rows that it is promised, in a block that ends with them. */
static bool run_band(Subject *subject, const Program *program, const RandomJob *job, Rows which,
                     const Rows *expected, uint64_t *state, Error *error) {
    const Plan *plan = &job->plan;
    Band band = {.in = plan_input_rows(plan, 0, which), .out_is_cold = random_between(state, 0, 1)};
    band.in.stride = row_bytes(&plan->in);
    uint8_t *input = band.in.data = must(malloc(band.in.stride * (size_t)band.in.count));
    for (int i = 0; i < band.in.count; i++) {
        const int y = (band.in.first + i) % plan->in.height;
        memcpy(row_at(&band.in, y, plan->in.height), row_at(&job->image, y, plan->in.height), band.in.stride);
    }
    const Guarded out = guarded_rows(&plan->out, which, (size_t)random_between(state, 0, 9));
    band.out = out.rows;
    BandTimes times = {0};
    const bool right =
        program->engine->run_band(program, &subject->workspace, &band, &times, error) &&
        band_agrees(job, &band.out, expected, error) &&
        (guards_intact(&out, &plan->out) || FAIL(error, "a byte outside the rows was written"));
    free(input);
    free(out.block);
    return right;
}

static void run_subject(Subject *subject, const RandomJob *job, Guarded *expected, uint64_t seed) {
    uint64_t state = seed;
    subject->options.block = random_between(&state, 0, 2) ? random_between(&state, 4, 32) : 16;
    Error error;
    Program program;
    bool right = program_prepare(&program, &job->plan, &subject->options, &error);
    /* No random job is beyond a back end that can choose among all algorithms. */
    const bool may_decline = !subject->options.backend->chooses;
    if (right ? subject->options.algorithm && !program.info.took_asked_algorithm
              : program.info.declined && may_decline) {
        program_release(&program);
        return;
    }
    if (!expected->block) {
        *expected = guarded_rows(&job->plan.out, (Rows){.count = job->plan.out.height}, 0);
        random_job_expect(job, job->image, expected->rows);
    }
    const int height = job->plan.out.height;
    for (int first = 0, count; right && first < height; first += count) {
        count = random_between(&state, 0, 1) ? height - first : random_between(&state, 1, height - first);
        right = run_band(subject, &program, job, (Rows){.first = first, .count = count}, &expected->rows,
                         &state, &error);
    }
    subject->ran++;
    if (!right && subject->wrong++ < MOST_REPORTS) {
        printf("%s, seed %llu, block %d, %s [%s]: %s\n", subject->name, (unsigned long long)seed,
               subject->options.block, job->description, program.info.algorithm, error.message);
    }
    program_release(&program);
}

static Subject subjects[MOST_SUBJECTS];
static int subject_count;
static const char *only = "";

/* Returns whether any subject had fewer than `most_runs` runs, and so was offered the job. */
static bool run_job(uint64_t seed, int most_runs) {
    RandomJob job;
    Guarded expected = {0};
    bool offered = false;
    random_job_create(&job, seed);
    for (Subject *subject = subjects; subject < subjects + subject_count; subject++) {
        if (subject->ran < most_runs) {
            run_subject(subject, &job, &expected, seed);
            offered = true;
        }
    }
    free(expected.block);
    random_job_free(&job);
    return offered;
}

/* The textbook's tiles and NVIDIA's libraries sum in their own order, so they leave a flat image a tiny
 * slope. */
static void run_slopes(uint64_t seed) {
    for (int is_flat = 0; is_flat < 2; is_flat++) {
        RandomJob job;
        Guarded expected = {0};
        random_job_create_slope(&job, seed, is_flat);
        for (Subject *subject = subjects; subject < subjects + subject_count; subject++) {
            if (!is_flat || !strstr("gpu-tiled cufft cudnn", subject->options.backend->name) ||
                subject->options.backend->chooses) {
                run_subject(subject, &job, &expected, seed);
            }
        }
        free(expected.block);
        random_job_free(&job);
    }
}

/* Chance seldom gives a job for some algorithms. Those with this word in their names get jobs made for them.
 */
static void run_special_job(const char *word, void (*create)(RandomJob *, uint64_t), uint64_t seed) {
    RandomJob job;
    Guarded expected = {0};
    create(&job, seed);
    for (Subject *subject = subjects; subject < subjects + subject_count; subject++) {
        if (strstr(subject->name, word)) {
            run_subject(subject, &job, &expected, seed);
        }
    }
    free(expected.block);
    random_job_free(&job);
}

static void run_everyday_jobs(void) {
    for (int index = 0; index < EVERYDAY_JOBS; index++) {
        RandomJob job;
        Guarded expected = {0};
        if (!random_job_create_everyday(&job, index)) {
            continue;
        }
        for (Subject *subject = subjects; subject < subjects + subject_count; subject++) {
            if (subject->options.backend->engine->on_gpu) {
                run_subject(subject, &job, &expected, (uint64_t)index);
            }
        }
        free(expected.block);
        random_job_free(&job);
    }
}

static bool has_subject(const char *algorithm) {
    bool found = false;
    for (const Subject *subject = subjects; subject < subjects + subject_count; subject++) {
        found |= subject->options.algorithm && strcmp(subject->options.algorithm, algorithm) == 0;
    }
    return found;
}

/* A kernel's mangled name holds that of its file. Kernels are excused if they filter nothing, or if the card
 * or a library for them is missing. */
static bool must_run(const char *kernel) {
    return !strstr(kernel, "runtime") && !strstr(kernel, "rearrange") && !is_only_for_plans(kernel) &&
           (has_subject("cudnn") || !strstr(kernel, "cudnn")) &&
           (has_subject("cufft") || !strstr(kernel, "fourier")) &&
           (has_subject("tensor_rows") || !strstr(kernel, "tensor"));
}

static void check_gpu_kernels(bool is_full_run) {
    const char *name = "every GPU kernel runs";
    int wanted = 0, ran = 0;
    if (!has_subject("global") || !is_full_run) {
        check_skip(name, is_full_run ? "there is no GPU" : "this run has only some of the jobs or subjects");
    } else {
        for (int i = 0; i < gpu_kernel_count; i++) {
            wanted += must_run(gpu_kernels[i].name);
            ran += must_run(gpu_kernels[i].name) && gpu_kernels[i].has_run;
            if (must_run(gpu_kernels[i].name) && !gpu_kernels[i].has_run) {
                printf("never launched: %s\n", gpu_kernels[i].name);
            }
        }
        printf("%d of %d GPU kernels ran\n", ran, wanted);
        CHECK(ran > 0 && ran == wanted && gpu_kernel_count < MOST_KERNELS);
    }
    check_count(name);
}

static void add_subject(const char *backend, int set, const char *algorithm, const char *absence) {
    Subject subject = {.options = {backend_named(backend), cpu_instruction_set(set), .algorithm = algorithm}};
    snprintf(subject.name, sizeof subject.name, "%s%s%s", set >= 0 ? cpu_instruction_set_name(set) : backend,
             algorithm ? " " : "", algorithm ? algorithm : "");
    if (!strstr(subject.name, only)) {
        return;
    }
    if (absence) {
        check_skip(subject.name, absence);
        check_count(subject.name);
    } else if (CHECK(subject_count < MOST_SUBJECTS)) {
        subjects[subject_count++] = subject;
    }
}

static void add_gpu_subjects(void) {
#define SUBJECT(algorithm, backend, tier, has_block) {backend, #algorithm},
    static const char *const rows[][2] = {GPU_ALGORITHMS(SUBJECT)};
    Error no_gpu;
    GpuDevice described;
    const bool present = gpu_describe(0, &described, &no_gpu);
    add_subject("gpu", -1, NULL, present ? NULL : no_gpu.message);
    for (int i = 0; i < (int)COUNT_OF(rows); i++) {
        const char *absence = no_gpu.message;
#ifdef HAVE_CUDA
        absence = present ? gpu_algorithm_absence(i, must((void *)gpu_open(0, &setup_error))) : absence;
#endif
        if (!is_only_for_plans(rows[i][1])) {
            add_subject(rows[i][0], -1, rows[i][1], absence);
        }
    }
}

int main(int argc, char **argv) {
    const char *asked = argc > 1 ? argv[1] : getenv("TEST_JOBS");
    const uint64_t jobs = asked ? strtoull(asked, NULL, 10) : DEFAULT_JOBS,
                   first = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    only = argc > 3 ? argv[3] : only;
    add_subject("reference", -1, NULL, NULL);
    for (int i = 0; cpu_instruction_set(i); i++) {
        for (int row = 0; cpu_algorithm_name(row); row++) {
            add_subject("cpu", i, cpu_algorithm_name(row), NULL);
        }
    }
    add_gpu_subjects();
    uint64_t done = 0;
    while (done < jobs + MOST_EXTRA_JOBS && run_job(first + done, done < jobs ? INT32_MAX : FEWEST_RUNS)) {
        done++;
    }
    for (uint64_t seed = first; seed < first + jobs / 10; seed++) {
        run_slopes(seed);
        run_special_job("column", random_job_create_column, seed);
    }
    for (uint64_t seed = first; seed < first + jobs; seed++) {
        run_special_job(" small", random_job_create_small, seed);
    }
    run_everyday_jobs();
    for (Subject *subject = subjects; subject < subjects + subject_count; subject++) {
        printf("%s: %d jobs, %d wrong\n", subject->name, subject->ran, subject->wrong);
        CHECK(subject->ran > 0 && subject->wrong == 0);
        check_count(subject->name);
        workspace_free(&subject->workspace);
    }
    check_gpu_kernels(first == 0 && jobs >= DEFAULT_JOBS && !*only);
    return check_summary();
}
