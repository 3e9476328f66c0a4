#include "pipeline/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "backend/table.h"
#include "core/machine.h"
#include "core/threads.h"
#include "filter/weights.h"

enum { DEFAULT_BLOCK = 16 };

/* Planning holds a kernel's weights this many times. Kernels that need little pass whatever the limit. */
enum { KERNEL_COPIES = 3, SMALL_BYTES = 1 << 20 };

imgconv_job *imgconv_new(imgconv_text_function *on_note, void *context) {
    Job *job = malloc(sizeof *job);
    if (job) {
        *job = (Job){.backend = {.backend = backend_at(0), .block = DEFAULT_BLOCK},
                     .compression = -1,
                     .threads = machine_threads(),
                     .files_at_once = 1,
                     .max_memory = machine_memory() / 4 * 3,
                     .notes = {notebook_add, &job->notebook},
                     .notebook = {.listener = {on_note, context}, .lock = PTHREAD_MUTEX_INITIALIZER},
                     .forks = fork_count(),
                     .shelf = shelf_empty(),
                     .prepare_lock = PTHREAD_MUTEX_INITIALIZER,
                     .lock = PTHREAD_MUTEX_INITIALIZER};
    }
    return job;
}

void worker_release(Worker *worker) {
    workspace_free(&worker->workspace);
    buffer_free(&worker->converted);
    buffer_free(&worker->encoded);
}

static void free_idle_workers(Job *job) {
    for (Worker *worker; (worker = job->idle_workers);) {
        job->idle_workers = worker->next;
        worker_release(worker);
        free(worker);
    }
}

static void destroy(Job *job) {
    shelf_clear(&job->shelf);
    for (int i = 0; i < job->filter_count; i++) {
        filter_free(&job->filters[i]);
    }
    free_idle_workers(job);
    free(job->unit);
    pthread_mutex_destroy(&job->prepare_lock);
    pthread_mutex_destroy(&job->lock);
    pthread_mutex_destroy(&job->shelf.lock);
    pthread_mutex_destroy(&job->notebook.lock);
    buffer_free(&job->notebook.waiting);
    free(job);
}

/* In a child of fork(), the parent's other threads are gone, with whatever they had locked or half changed.
 * Its workers are left alone too, since what they hold on a GPU does not exist here. */
static void adopt_after_fork(Job *job) {
    process_lock();
    if (job->forks != fork_count()) {
        job->lock = job->prepare_lock = job->notebook.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        job->notebook.waiting = (Buffer){0};
        job->notebook.holds = job->calls = 0;
        job->idle_workers = NULL;
        job->forks = fork_count();
    }
    process_unlock();
}

bool job_enter(Job *job, Error *error) {
    if (!REQUIRE(job, error)) {
        return false;
    }
    if (job->forks != fork_count()) {
        adopt_after_fork(job);
    }
    pthread_mutex_lock(&job->lock);
    job->calls++;
    pthread_mutex_unlock(&job->lock);
    return true;
}

imgconv_status job_leave(Job *job, bool succeeded, const Error *failure, imgconv_error *callers) {
    if (callers) {
        *callers = succeeded ? (Error){IMGCONV_OK, ""} : *failure;
    }
    if (job) {
        pthread_mutex_lock(&job->lock);
        const bool is_last = --job->calls == 0 && job->plans == 0 && job->is_abandoned;
        pthread_mutex_unlock(&job->lock);
        if (is_last) {
            destroy(job);
        }
    }
    return succeeded ? IMGCONV_OK : failure->status;
}

bool job_may_change(Job *job, const char *name, Error *error) {
    pthread_mutex_lock(&job->lock);
    const char *obstacle = job->calls > 1 ? "is running" : job->plans ? "has plans" : NULL;
    pthread_mutex_unlock(&job->lock);
    return !obstacle || FAIL_CALL(error, "--%s cannot be set while the job %s", name, obstacle);
}

void job_count_plans(Job *job, int more) {
    pthread_mutex_lock(&job->lock);
    job->plans += more;
    pthread_mutex_unlock(&job->lock);
}

void imgconv_free(imgconv_job *job) {
    Error failure;
    if (job_enter(job, &failure)) {
        notebook_silence(&job->notebook);
        job->is_abandoned = true;
        job_leave(job, true, &failure, NULL);
    }
}

/* Numbers have no letters but an exponent's e and the x of a "3x3:" prefix; nearly every file name has. */
static bool looks_like_numbers(const char *text) {
    return strpbrk(text, "0123456789") &&
           (!strpbrk(text, "abcdfghijklmnopqrstuvwyzABCDFGHIJKLMNOPQRSTUVWYZ_") || strpbrk(text, ";\n["));
}

static bool load_kernel(Filter *filter, const Notes *notes, Error *error) {
    const char *source = filter->kernel_source;
    const int width = filter->modifiers.kernel_size.width, height = filter->modifiers.kernel_size.height;
    const BuiltinKernel *builtin = builtin_kernel_named(source);
    struct stat status;
    const bool exists = stat(source, &status) == 0, denied = !exists && errno == EACCES;
    double *earlier = filter->kernel.weights;
    filter->kernel = (KernelData){0};
    free(earlier);
    KernelData kernel;
    if ((exists && !(builtin && S_ISDIR(status.st_mode))) || (denied && !builtin)) {
        if (!kernel_read_file(source, width, height, notes, &kernel, error)) {
            return false;
        }
    } else if (!builtin && !looks_like_numbers(source)) {
        return FAIL(error,
                    "%s: no such kernel file or built-in kernel; 'imgconv info' lists the built-in ones",
                    source);
    } else if (!kernel_read_text(filter->name, builtin ? builtin->text : source, width, height, &kernel,
                                 error)) {
        error->status = IMGCONV_BAD_CALL;
        return false;
    }
    filter->kernel = kernel;
    return true;
}

static bool prepare(Job *job, Error *error) {
    if (job->filter_count == 0) {
        return FAIL_CALL(error, "no filter given; add one, such as --blur 1 or -k sharpen");
    }
    if (job->no_rescale && !job->has_type) {
        return FAIL_CALL(error, "--no-rescale needs a --type to store the values in");
    }
    unsigned untaken = modifiers_given(&job->common);
    bool averages = false;
    for (Filter *filter = job->filters; filter < job->filters + job->filter_count; filter++) {
        if ((filter->kernel_source && !load_kernel(filter, &job->notes, error)) ||
            !filter_check(filter, &job->notes, error)) {
            return false;
        }
        untaken &= ~filter->kind->takes;
        averages |= filter_averages(filter);
    }
    if (untaken) {
        return modifiers_refuse(untaken, job->filter_count > 1 ? "any of these filters" : job->filters->name,
                                error);
    }
    if (job->fills && (!averages || (job->chose_no_data && !job->has_no_data))) {
        return FAIL_CALL(error, "--fill gives a missing sample the average around it, but %s",
                         averages ? "with --nodata none there is none"
                                  : "no filter here is an average; add one, such as --gaussian 1");
    }
    int asked = -1;
    const bool known = choice_from_environment("IMGCONV_ALGORITHM", algorithm_name, &asked, error);
    job->backend.algorithm = asked < 0 ? NULL : algorithm_name(asked);
    return known && (job->backend.instruction_set = cpu_default_instruction_set(error));
}

bool job_prepare(Job *job, Error *error) {
    notebook_hold(&job->notebook);
    pthread_mutex_lock(&job->prepare_lock);
    const bool prepared = job->prepared = job->prepared || prepare(job, error);
    pthread_mutex_unlock(&job->prepare_lock);
    notebook_release(&job->notebook);
    return prepared;
}

imgconv_status imgconv_prepare(imgconv_job *job, imgconv_error *error) {
    Error failure;
    return job_leave(job, job_enter(job, &failure) && job_prepare(job, &failure), &failure, error);
}

imgconv_status imgconv_halo(imgconv_job *job, int *rows, int *columns, imgconv_error *error) {
    Error failure;
    const bool known = job_enter(job, &failure) && REQUIRE(rows, &failure) && REQUIRE(columns, &failure) &&
                       job_prepare(job, &failure);
    if (known) {
        *rows = *columns = 0;
        for (int i = 0; i < job->filter_count; i++) {
            const Window window = filter_window(&job->filters[i]);
            *rows += MAX(window.top, (window.height - 1) * window.dilation - window.top);
            *columns += MAX(window.left, (window.width - 1) * window.dilation - window.left);
        }
    }
    return job_leave(job, known, &failure, error);
}

int job_threads(const Job *job) {
    return MAX(job->threads / job->files_at_once, 1);
}

size_t job_memory(const Job *job) {
    return job->max_memory / (size_t)job->files_at_once;
}

void job_remark_on_plan(const Job *job, const Plan *plan, const Notes *notes) {
    if (job->has_no_data && !plan->is_marked) {
        note(notes, "no %s sample can be %.17g, so with that --nodata nothing is missing",
             sample_type_name(plan->in.type), job->no_data);
    } else if (job->fills && !plan->is_marked) {
        note(notes, "the input declares no value as missing, so --fill does nothing; name one with --nodata");
    }
}

Prepared *job_take_plan(Job *job, const ImageFormat *in, int64_t magnitude, const PlanOptions *options,
                        Error *error) {
    size_t weights = 0;
    for (int i = 0; i < job->filter_count; i++) {
        weights += kernel_weight_count(&job->filters[i].kernel);
    }
    return memory_check(weights * sizeof(double) * KERNEL_COPIES, MAX(job_memory(job), SMALL_BYTES), error)
               ? shelf_take(&job->shelf, job->filters, job->filter_count, in, magnitude, options, error)
               : NULL;
}

void job_return_plan(Job *job, Prepared *prepared) {
    shelf_return(&job->shelf, prepared, job_memory(job) / KEPT_PART);
}

RunnerOptions job_runner_options(Job *job) {
    BackendOptions backend = job->backend;
    backend.memory = job_memory(job);
    return (RunnerOptions){.backend = backend,
                           .no_fallback = job->no_fallback,
                           .is_untimed = job->is_untimed,
                           .threads = job_threads(job),
                           .runs = job->repeat + 1,
                           .notes = &job->notes,
                           .history = &job->gpu_history};
}

void tool_skip_timing(imgconv_job *job) {
    job->is_untimed = true;
}

void tool_allow_interrupts(imgconv_job *job, bool (*should_stop)(void)) {
    job->should_stop = should_stop;
}

void tool_bound_samples(imgconv_job *job, int64_t magnitude, int white) {
    job->sample_bound = magnitude;
    job->white = white;
}

bool tool_was_declined(const imgconv_job *job) {
    return job->gpu_history.declined;
}

int tool_files_at_once(const imgconv_job *job) {
    return job->repeat ? 1 : job->threads; /* a measurement must have the machine to itself */
}

void tool_share_among(imgconv_job *job, int files) {
    job->files_at_once = files;
    free_idle_workers(job);
}

Worker *job_take_worker(Job *job, Error *error) {
    pthread_mutex_lock(&job->lock);
    Worker *worker = job->idle_workers;
    if (worker) {
        job->idle_workers = worker->next;
    }
    pthread_mutex_unlock(&job->lock);
    return worker ? worker : allocate_zeroed(1, sizeof *worker, error);
}

void job_return_worker(Job *job, Worker *worker) {
    pthread_mutex_lock(&job->lock);
    worker->next = job->idle_workers;
    job->idle_workers = worker;
    pthread_mutex_unlock(&job->lock);
}
