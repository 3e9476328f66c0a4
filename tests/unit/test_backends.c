/* Every back end and instruction set against the reference, on seeded random jobs with guard bytes.
 * usage: test_backends [JOBS [FIRST_SEED [NAME]]], where NAME picks one back end or instruction set. */
#include <stdlib.h>
#include <string.h>

#include "backend/band.h"
#include "check.h"
#include "random_job.h"

enum { DEFAULT_JOBS = 1500, GUARD = 0xa5, MARGIN = 256, MOST_SUBJECTS = 12, MOST_REPORTS = 8 };

typedef struct {
    const char *name;
    BackendOptions options;
    Lane lane;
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

static bool samples_agree(const RandomJob *job, const uint8_t *got, const uint8_t *expected, size_t i) {
    const SampleType type = job->plan.out.type;
    if (job->tolerance == 0) {
        return memcmp(got + i * sample_size(type), expected + i * sample_size(type), sample_size(type)) == 0;
    }
    return fabs(load_real(got, type, i) - load_real(expected, type, i)) <= job->tolerance;
}

static bool band_agrees(const RandomJob *job, const Rows *got, const Rows *expected, Error *error) {
    const ImageFormat *format = &job->plan.out;
    for (int y = got->first; y < got->first + got->count; y++) {
        const uint8_t *a = row_at(got, y, format->height), *b = row_at(expected, y, format->height);
        for (size_t i = 0; i < row_samples(format); i++) {
            if (!samples_agree(job, a, b, i)) {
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
        program_run(program, &subject->lane, &band, &times, error) &&
        band_agrees(job, &band.out, expected, error) &&
        (guards_intact(&out, &plan->out) || FAIL(error, "a byte outside the rows was written"));
    free(input);
    free(out.block);
    return right;
}

static void run_subject(Subject *subject, const RandomJob *job, const Rows *expected, uint64_t seed) {
    uint64_t state = seed;
    subject->options.block = random_between(&state, 0, 2) ? random_between(&state, 4, 32) : 16;
    Error error;
    Program *program = program_create(&job->plan, &subject->options, &error);
    const Backend backend = subject->options.backend;
    if (!program && strstr(error.message, "handles") &&
        (backend == BACKEND_GPU_TENSOR || backend == BACKEND_CUDNN)) {
        return; /* these two may decline a job */
    }
    const int height = job->plan.out.height;
    bool right = program != NULL;
    for (int first = 0, count; right && first < height; first += count) {
        count = random_between(&state, 0, 1) ? height - first : random_between(&state, 1, height - first);
        right =
            run_band(subject, program, job, (Rows){.first = first, .count = count}, expected, &state, &error);
    }
    subject->ran++;
    if (!right && subject->wrong++ < MOST_REPORTS) {
        printf("%s, seed %llu, block %d, %s [%s]: %s\n", subject->name, (unsigned long long)seed,
               subject->options.block, job->description, program ? program_info(program)->algorithm : "",
               error.message);
    }
    program_free(program);
}

static void run_job(Subject *subjects, int count, uint64_t seed) {
    RandomJob job;
    random_job_create(&job, seed);
    const Guarded expected = guarded_rows(&job.plan.out, (Rows){.count = job.plan.out.height}, 0);
    Program *reference =
        must(program_create(&job.plan, &(BackendOptions){.backend = BACKEND_REFERENCE}, &setup_error));
    Lane lane = {0};
    const Band whole = {.in = job.image, .out = expected.rows};
    CHECK(program_run(reference, &lane, &whole, &(BandTimes){0}, &setup_error));
    for (int i = 0; i < count; i++) {
        run_subject(&subjects[i], &job, &expected.rows, seed);
    }
    lane_free(&lane);
    program_free(reference);
    free(expected.block);
    random_job_free(&job);
}

/* Tries the back end on a plain job, to tell "not here" from "broken". */
static bool is_present(Backend backend, Error *error) {
    const Filter blur = {.kind = FILTER_BOX, .radius = 1};
    const ImageFormat grey = {4, 4, 1, IMGCONV_U8, 255, false};
    Plan plan;
    if (!gpu_open(0, error) || !plan_create(&plan, &blur, 1, &grey, 0, &(PlanOptions){0}, error)) {
        return false;
    }
    Program *program = program_create(&plan, &(BackendOptions){.backend = backend, .block = 16}, error);
    const bool present = program || backend != BACKEND_CUDNN;
    program_free(program);
    plan_free(&plan);
    return present;
}

static int list_subjects(Subject *subjects, const char *only) {
    int count = 0;
    for (int i = 0; cpu_instruction_set(i); i++) {
        const InstructionSet *set = cpu_instruction_set(i);
        subjects[count] = (Subject){.name = cpu_instruction_set_name(set),
                                    .options = {.backend = BACKEND_CPU, .instruction_set = set}};
        count += !only || strstr(only, subjects[count].name);
    }
    for (Backend backend = BACKEND_REFERENCE; backend < BACKEND_COUNT; backend++) {
        const char *name = backend_name(backend);
        Error error;
        if (backend == BACKEND_CPU || (only && strncmp(name, only, strlen(only)) != 0)) {
            continue;
        }
        if (backend == BACKEND_REFERENCE || is_present(backend, &error)) {
            subjects[count++] = (Subject){.name = name, .options = {.backend = backend}};
        } else {
            check_skip(name, error.message);
            check_count(name);
        }
    }
    return count;
}

int main(int argc, char **argv) {
    const char *asked = argc > 1 ? argv[1] : getenv("TEST_JOBS");
    const uint64_t jobs = asked ? strtoull(asked, NULL, 10) : DEFAULT_JOBS,
                   first = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    Subject subjects[MOST_SUBJECTS];
    const int count = list_subjects(subjects, argc > 3 ? argv[3] : NULL);
    for (uint64_t seed = first; seed < first + jobs; seed++) {
        run_job(subjects, count, seed);
    }
    for (int i = 0; i < count; i++) {
        printf("%s: %d jobs, %d wrong\n", subjects[i].name, subjects[i].ran, subjects[i].wrong);
        CHECK(subjects[i].wrong == 0);
        if (subjects[i].ran == 0) {
            check_skip(subjects[i].name, "it declined every job");
        }
        check_count(subjects[i].name);
        lane_free(&subjects[i].lane);
    }
    return check_summary();
}
