#include "api/calls.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "backend/table.h"
#include "core/machine.h"
#include "core/threads.h"

enum { DEFAULT_BLOCK = 16 };

static Job *new_job(Notes listener, Error *error) {
    Job *job = allocate_briefly(1, sizeof *job, error);
    if (job) {
        *job = (Job){.notes = {log_add, &job->log},
                     .log = {.listener = listener, .lock = PTHREAD_MUTEX_INITIALIZER},
                     .forks = fork_count(),
                     .holders = 1,
                     .lock = PTHREAD_MUTEX_INITIALIZER};
    }
    return job;
}

imgconv_job *imgconv_new(imgconv_text_function *on_note, void *context) {
    Job *job = new_job((Notes){on_note, context}, &(Error){0});
    if (job) {
        job->backend = (BackendOptions){.backend = backend_at(0), .block = DEFAULT_BLOCK};
        job->compression = -1;
        job->threads = machine_threads();
        job->files_at_once = 1;
        job->max_memory = machine_memory() / 4 * 3;
    }
    return job;
}

Job *job_derive(const Job *job, const Filter *filter, Error *error) {
    Job *derived = new_job((Notes){0}, error);
    if (!derived) {
        return NULL;
    }
    const size_t options = offsetof(Job, backend);
    memcpy((char *)derived + options, (const char *)job + options, offsetof(Job, notes) - options);
    derived->unit = NULL;
    derived->filter_count = 1;
    derived->prepared = filter_copy(filter, derived->filters, error);
    if (!derived->prepared) {
        imgconv_free(derived);
        return NULL;
    }
    return derived;
}

static void destroy(Job *job) {
    cache_clear(job);
    for (int i = 0; i < job->filter_count; i++) {
        filter_free(&job->filters[i]);
    }
    job_free_workspaces(job);
    free(job->unit);
    pthread_mutex_destroy(&job->lock);
    pthread_mutex_destroy(&job->log.lock);
    buffer_free(&job->log.waiting);
    free(job);
}

/* In a child of fork(), the parent's other threads are gone, with whatever they had locked or half changed.
 * The cache and the workspaces are dropped unfreed, since what they hold on a GPU does not exist here. */
static void adopt_after_fork(Job *job) {
    process_lock();
    if (job->forks != fork_count()) {
        job->lock = job->log.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        job->log.waiting = (Buffer){0};
        job->log.holds = 0;
        job->calls = 0;
        job->cache = NULL;
        job->idle_workspaces = NULL;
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
    job->holders++;
    job->calls++;
    return true;
}

imgconv_status job_leave(Job *job, bool succeeded, const Error *failure, imgconv_error *callers) {
    if (callers) {
        *callers = succeeded ? (Error){IMGCONV_OK, ""} : *failure;
    }
    if (job) {
        job->calls--;
        if (--job->holders == 0) {
            destroy(job);
        }
    }
    return succeeded ? IMGCONV_OK : failure->status;
}

void imgconv_free(imgconv_job *job) {
    Error failure;
    if (job_enter(job, &failure)) {
        log_silence(&job->log);
        job->holders--;
        job_leave(job, true, &failure, NULL);
    }
}

/* Numbers hold no letters but an exponent's e and the x of a "3x3:" prefix. File names nearly always do. */
static bool looks_like_numbers(const char *text) {
    return strpbrk(text, "0123456789") &&
           (!strpbrk(text, "abcdfghijklmnopqrstuvwyzABCDFGHIJKLMNOPQRSTUVWYZ_") || strpbrk(text, ";\n["));
}

static bool refuse_kernel_name(const char *name, Error *error) {
    Guess guess = {name, .length = strlen(name)};
    for (int i = 0; builtin_kernel_at(i); i++) {
        guess_offer(&guess, builtin_kernel_at(i)->name);
    }
    const char *kind = "";
    for (int i = 0; filter_kind_at(i); i++) {
        if (strcmp(name, filter_kind_at(i)->option.name) == 0) {
            guess.name = name;
            kind = "the filter --";
        }
    }
    char hint[64] = "";
    if (guess.name) {
        snprintf(hint, sizeof hint, "did you mean %s%s? ", kind, guess.name);
    }
    return FAIL(error, "%s: no such kernel file or built-in kernel; %s'imgconv info' lists the built-in ones",
                name, hint);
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
        return refuse_kernel_name(source, error);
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
        filter->in_volume = job_layout_has_depth(job);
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
    if (job_is_deep(job) && *job->layout && !job_layout_has_depth(job)) {
        return FAIL_CALL(error, "a filter reaches in depth, but --layout %s has no d for that axis",
                         job->layout);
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

/* Notes wait until the lock is free, since their listener may call the job. */
bool job_prepare(Job *job, Error *error) {
    log_hold(&job->log);
    pthread_mutex_lock(&job->lock);
    const bool prepared = job->prepared = job->prepared || prepare(job, error);
    pthread_mutex_unlock(&job->lock);
    log_release(&job->log);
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
            const Margins across = filter_margins(&job->filters[i], 0),
                          down = filter_margins(&job->filters[i], 1);
            *rows += MAX(down.before, down.after);
            *columns += MAX(across.before, across.after);
        }
    }
    return job_leave(job, known, &failure, error);
}

imgconv_status imgconv_depth(imgconv_job *job, int *halo, int *dropped, imgconv_error *error) {
    Error failure;
    const bool known = job_enter(job, &failure) && REQUIRE(halo, &failure) && REQUIRE(dropped, &failure) &&
                       job_prepare(job, &failure);
    if (known) {
        *halo = job_reach(job).halo;
        *dropped = job_reach(job).dropped;
    }
    return job_leave(job, known, &failure, error);
}

ToolOptions *tool_options(imgconv_job *job) {
    return &job->tool;
}

bool tool_was_declined(const imgconv_job *job) {
    return job->gpu_history.declined;
}

int tool_repeats(const imgconv_job *job) {
    return job->repeat;
}

int tool_files_at_once(const imgconv_job *job) {
    return job->repeat ? 1 : job->threads; /* a timed run needs the machine to itself */
}

void tool_share_among(imgconv_job *job, int files) {
    job->files_at_once = files;
    job_free_workspaces(job);
}
