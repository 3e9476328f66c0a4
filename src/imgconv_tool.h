/* What the command and the Python package need of the library beyond imgconv.h. It is not installed and may
 * change. */
#pragma once

#include <stdint.h>

#include "core/parse.h"

/* The parts of --help, in order. The command has some options of its own, and the library the rest. */
typedef enum {
    GROUP_FILTERS,
    GROUP_MODIFIERS,
    GROUP_FILES,
    GROUP_OUTPUT,
    GROUP_BATCHES,
    GROUP_VALUES,
    GROUP_PLACE,
    GROUP_CHECKS,
    GROUPS
} OptionGroup;

/* Puts up to `room` of the options that imgconv_set takes into `list`, and returns how many. */
int tool_list_options(OptionGroup group, Option *list, int room);

typedef struct {
    const char *name;
    bool on_gpu, takes_block;
    bool is_rival; /* it has fast code of its own, so the studies compare it unless told otherwise */
} ToolBackend;

ToolBackend tool_backend(int index); /* its name is NULL past the last */

/* After IMGCONV_UNAVAILABLE: whether the back end was not made for the job, rather than absent or broken. */
bool tool_was_declined(const imgconv_job *job);

/* Options that imgconv_set does not take. All are 0 in a new job. */
typedef struct {
    bool is_untimed;        /* nobody will read the times in the reports of files */
    bool has_no_side_files; /* none lies beside any input or output; see tool_may_hold_side_files */
    /* Every thread of a run calls this before each band, and the run fails once it returns true. */
    bool (*should_stop)(void);
    /* Any thread may call this to say how far a file has come. `unit` is a literal such as "rows", and a
     * `total` below 2 is not known. */
    void (*on_progress)(const char *unit, size_t done, size_t total);
    /* This bounds the magnitude of i64 samples in memory, which then need no scan and may lie on a GPU. */
    int64_t sample_bound;
    /* This says that u16 samples in memory hold an 8-bit picture, or i32 samples a 16-bit one, with this
     * white. Only the mark of a hole may lie above it. */
    int white;
} ToolOptions;

/* Change them only while no call is in progress and the job has no plans. */
ToolOptions *tool_options(imgconv_job *job);

/* Whether a prepared job has filters whose weights sum to zero, and whether their sign reaches the result. */
typedef struct {
    bool of_any_filter, of_result;
} ToolSigns;

ToolSigns tool_signs(const imgconv_job *job);

/* Fails, naming the cause, unless a prepared job has an adjoint for images like this one. Only the type of
 * `image` and its alpha count. */
bool tool_check_adjoint(const imgconv_job *job, const imgconv_image *image, imgconv_error *error);

/* As imgconv_filter_file, with a report that is not NULL. `listener` hears this file's notes, one at a time,
 * even those that the job's own listener has heard for an earlier file. */
imgconv_status tool_filter_file(imgconv_job *job, const char *input, const char *output, Notes listener,
                                imgconv_report *report, imgconv_error *error);

/* Describes, line by line, what imgconv_filter_file would do. */
bool tool_explain(imgconv_job *job, const char *input, const char *output, imgconv_text_function *print,
                  void *context, imgconv_error *error);

/* The timing table's lines for each filter of a prepared job: its name, size and border. */
void tool_describe_filters(const imgconv_job *job, imgconv_text_function *print, void *context);

/* The extension that suits what is waiting on standard input, which is left there to be read. */
const char *tool_extension_of_standard_input(imgconv_error *error);

bool tool_has_kernel(const char *name); /* built in */

/* Describes the codecs, instruction sets, devices and built-in kernels. */
void tool_describe_build(imgconv_text_function *print, void *context);

/* Writes an image in host memory unfiltered, under the job's output options. */
bool tool_save(imgconv_job *job, const imgconv_image *image, const char *path, imgconv_error *error);

/* Fails if a binary format would go to a terminal. `extension` is that of a format. */
bool tool_check_terminal(const char *output, const char *extension, imgconv_error *error);

/* Writes a file, which appears whole or not at all. "-" is standard output. */
bool tool_write_file(const char *path, const void *bytes, size_t count, imgconv_error *error);

bool tool_reads_extension(const char *extension); /* without the dot */
bool tool_writes_extension(const char *extension);

/* Fails, saying how to convert the file, if its extension is that of a picture in a format that is not read.
 */
bool tool_check_picture_name(const char *path, imgconv_error *error);

int tool_repeats(const imgconv_job *job); /* the value of --repeat, or 0 */

/* How many files of a batch to run side by side. */
int tool_files_at_once(const imgconv_job *job);

/* Divides the job's threads and memory among `files` that run at once. */
void tool_share_among(imgconv_job *job, int files);

/* Looking for a map's side files by name takes longer than filtering a small picture. So a batch lists its
 * folders once, reading at most `*budget` names, to learn whether they may hold such files. */
bool tool_may_hold_side_files(const char *folder, size_t *budget);

/* Removes unfinished output files. Safe in a signal handler. */
void tool_remove_temporaries(void);

/* The units of arithmetic. The two dot products multiply 16-bit and 8-bit integers. */
typedef enum { UNIT_F32, UNIT_F64, UNIT_INT32, UNIT_DOT2, UNIT_DOT4, UNIT_TENSOR, UNITS } MachineUnit;

/* The ceilings of a GPU, or of some threads of this processor. */
typedef struct {
    char name[160];                      /* empty for a GPU that could not be measured */
    double bytes_per_second;             /* read plus written by a copy */
    double operations_per_second[UNITS]; /* a multiply-add is two; 0 for a unit that is not there */
} Machine;

bool tool_measure_gpu(int index, Machine *machine, imgconv_error *error);
bool tool_measure_cpu(int threads, Machine *machine, imgconv_error *error);
