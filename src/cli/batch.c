#include "cli/batch.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/console.h"
#include "core/machine.h"
#include "core/path.h"
#include "core/threads.h"
#include "imgconv_tool.h"

enum { PIPE_BYTES = 1 << 20 };

typedef struct {
    imgconv_job *job;
    const Tasks *tasks;
    bool quiet, is_batch;
    TimingsFile *timings;
    bool *run_alone; /* tasks left for the end, to have all the memory; NULL once that has begun */

    atomic_size_t next;
    atomic_bool stopped;
    pthread_mutex_t lock;
    int status;
    size_t written, replaced, failed;
    double pixels;
} Batch;

static void print_results(const Batch *batch, const Task *task, const imgconv_report *report,
                          const Error *error) {
    const char *gap = batch->is_batch ? "  " : "", *name = batch->is_batch ? task->input : "";
    FILE *verdicts = task->output && path_is_standard_output(task->output) ? stderr : stdout;
    if (report->verified < 0) {
        fprintf(verdicts, "Test FAILED: %s\n", error->message);
    } else if (error->status != IMGCONV_OK) {
        console_fail(error);
    } else {
        if (report->verified) {
            fprintf(verdicts, "Test PASSED%s%s\n", gap, name);
        }
        if (report->checksum[0]) {
            printf("Checksum: %s%s%s\n", report->checksum, gap, name);
        }
    }
}

static void record(Batch *batch, const Task *task, bool replaces, const imgconv_report *report,
                   const Buffer *notes, const Error *error) {
    const bool succeeded = error->status == IMGCONV_OK;
    pthread_mutex_lock(&batch->lock);
    if (!batch->is_batch) {
        progress_end();
    } else if (report->verified || report->checksum[0] || batch->timings->file == stdout) {
        progress_pause();
    }
    /* A wrong call or a missing back end would fail every file in the same way. */
    if (!batch->stopped || error->status <= IMGCONV_FAILED) {
        print_results(batch, task, report, error);
    }
    batch->stopped = batch->stopped || error->status > IMGCONV_FAILED;
    batch->status = MAX(batch->status, (int)error->status);
    batch->written += succeeded;
    batch->replaced += succeeded && replaces;
    batch->failed += !succeeded;
    batch->pixels += succeeded ? (double)report->width * report->height * report->frames : 0;
    timings_write(batch->timings, task->input, task->output, report, notes,
                  succeeded ? NULL : error->message);
    if (succeeded && !batch->is_batch && !batch->quiet) {
        timings_print_table(batch->job, task->input, task->output, report);
    }
    progress_step();
    pthread_mutex_unlock(&batch->lock);
}

/* A pipe holds 64 KiB by default, so one frame makes the two programs wait for each other about a hundred
 * times. This does nothing to other files, or where the system refuses. */
static void widen_pipe(const char *path, int descriptor) {
    if (path && strcmp(path, "-") == 0 && fcntl(descriptor, F_GETPIPE_SZ) < PIPE_BYTES) {
        fcntl(descriptor, F_SETPIPE_SZ, PIPE_BYTES);
    }
}

static void run_task(Batch *batch, size_t index) {
    const Task *task = &batch->tasks->items[index];
    /* A pipe cannot be read again if its share of the memory proves too small. */
    if (batch->run_alone && path_is_stream(task->input)) {
        batch->run_alone[index] = true;
        return;
    }
    imgconv_report report;
    Error error;
    widen_pipe(task->input, STDIN_FILENO);
    widen_pipe(task->output, STDOUT_FILENO);
    const bool replaces = batch->is_batch && task_has_output(task);
    Buffer notes = {0};
    tool_filter_file(batch->job, task->input, task->output, (Notes){timings_keep_note, &notes}, &report,
                     &error);
    if (batch->run_alone && is_memory_limit(&error)) {
        batch->run_alone[index] = true;
    } else {
        record(batch, task, replaces, &report, &notes, &error);
    }
    buffer_free(&notes);
}

static void work(void *context, int thread) {
    (void)thread;
    Batch *batch = context;
    for (size_t i; !batch->stopped && (i = atomic_fetch_add(&batch->next, 1)) < batch->tasks->count;) {
        run_task(batch, i);
    }
}

static void print_summary(const Batch *batch, const Search *search, size_t skipped, double ms) {
    const struct {
        size_t count;
        const char *what;
    } kinds[] = {{batch->replaced, "replaced"}, {batch->failed, "failed"}, {skipped, "already there"}};
    char others[128] = "", passed[PASSED_TEXT_SIZE];
    search_describe_passed(search, passed, sizeof passed);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].count > 0) {
            append_text(others, sizeof others, ", %zu %s", kinds[i].count, kinds[i].what);
        }
    }
    console_say("%zu file%s done%s in %.2f s (%.1f files/s, %.0f Mpixel/s)%s", batch->written,
                batch->written == 1 ? "" : "s", others, ms / 1e3, (double)batch->written * 1e3 / ms,
                batch->pixels / ms / 1e3, passed);
}

/* Lists the folder of `path`, which may be NULL, unless that is the one in `last_listed`. */
static bool may_lie_among_side_files(const char *path, char last_listed[PATH_MAX], size_t *budget) {
    if (!path) {
        return false;
    }
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(path_base(path) - path), path);
    const bool is_new = strcmp(folder, last_listed) != 0;
    memcpy(last_listed, folder, strlen(folder) + 1);
    return is_new && tool_may_hold_side_files(folder, budget);
}

/* The budget keeps a few files in a huge folder from paying for a list of all of it. */
static bool may_meet_side_files(const Tasks *tasks) {
    enum { NAMES_PER_TASK = 16 };
    size_t budget = size_product(tasks->count, NAMES_PER_TASK);
    char input_folder[PATH_MAX] = "", output_folder[PATH_MAX] = "";
    for (const Task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        if (may_lie_among_side_files(task->input, input_folder, &budget) ||
            may_lie_among_side_files(task->output, output_folder, &budget)) {
            return true;
        }
    }
    return false;
}

int batch_run(imgconv_job *job, const Tasks *tasks, const Search *search, size_t skipped, bool quiet,
              TimingsFile *timings) {
    const double start = now_ms();
    const int at_once = (int)MAX(MIN((size_t)tool_files_at_once(job), tasks->count), 1);
    Error error;
    bool *run_alone = allocate_zeroed(tasks->count, sizeof *run_alone, &error);
    if (!run_alone) {
        return console_fail(&error);
    }
    Batch batch = {.job = job,
                   .tasks = tasks,
                   .quiet = quiet,
                   .is_batch = tasks->from_many || tasks->count != 1 || skipped,
                   .timings = timings,
                   .run_alone = at_once > 1 ? run_alone : NULL,
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    tool_options(job)->is_untimed = !timings->file && (quiet || batch.is_batch);
    tool_options(job)->has_no_side_files = tasks->count > 1 && !may_meet_side_files(tasks);
    if (!batch.is_batch && !quiet && isatty(STDERR_FILENO) && !path_is_terminal(tasks->items->output)) {
        tool_options(job)->on_progress = progress_show;
    }
    progress_begin(batch.is_batch && !quiet ? tasks->count : 0, "files");
    tool_share_among(job, at_once);
    run_in_parallel(at_once, work, &batch);
    batch.run_alone = NULL;
    for (size_t i = 0; i < tasks->count && !batch.stopped; i++) {
        if (run_alone[i]) {
            tool_share_among(job, 1);
            run_task(&batch, i);
        }
    }
    progress_end();
    free(run_alone);
    if (batch.is_batch && !quiet && !batch.stopped) {
        print_summary(&batch, search, skipped, now_ms() - start);
    }
    return batch.status;
}
