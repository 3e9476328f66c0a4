/* The main command: imgconv INPUT... FILTER... */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/batch.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/folders.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "core/path.h"
#include "imgconv_tool.h"

enum { MOST_SHARDS = 1000000 };

typedef struct {
    imgconv_job *job;
    /* Each can hold every argument. `kept` are the kernel files and lists, which no output may replace. */
    const char **inputs, **lists, **kept;
    int input_count, list_count, kept_count;
    const char *output, *format, *timings;
    bool null, in_place, skip_existing, quiet, explain, version, checksum;
    int shard, shards;
    Search search;
    Buffer filter_notes; /* those that came before any file was opened */
    bool has_begun;
} Call;

static void take_note(void *context, const char *text) {
    Call *call = context;
    console_note(NULL, text);
    if (!call->has_begun) {
        timings_keep_note(&call->filter_notes, text);
    }
}

static bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

static bool take_shard(Call *call, const char *value, Error *error) {
    char *slash, *end = NULL;
    const long index = strtol(value, &slash, 10), count = *slash == '/' ? strtol(slash + 1, &end, 10) : 0;
    if (!end || *end || index < 1 || index > count || count > MOST_SHARDS) {
        return FAIL_CALL(error, "--shard takes I/N with I from 1 to N, such as 1/4, not '%s'", value);
    }
    call->shard = (int)index;
    call->shards = (int)count;
    return true;
}

static bool take_input(Call *call, const char *value, Error *error) {
    (void)error;
    return (call->inputs[call->input_count++] = value) != NULL;
}

static bool take_list(Call *call, const char *value, Error *error) {
    (void)error;
    return (call->lists[call->list_count++] = value) != NULL;
}

#define CALL(member) .offset = offsetof(Call, member)

/* The command's own options. A row has a function, or else the member of Call that takes its text or flag. */
static const struct {
    OptionGroup group;
    Option option;
    bool (*take)(Call *call, const char *value, Error *error);
    size_t offset;
} own_options[] = {
    {GROUP_FILES, {"input", 'i', "FILE", "another way to name an input"}, .take = take_input},
    {GROUP_FILES,
     {"output", 'o', "OUT",
      "a file, a folder/, a pattern with {name}, or - for standard output; default NAME_out.EXT"},
     CALL(output)},
    {GROUP_FILES, {"in-place", 0, NULL, "replace each input with its result"}, CALL(in_place)},
    {GROUP_BATCHES,
     {"recursive", 'r', NULL, "search folders to any depth, and mirror them in the output"},
     CALL(search.recursive)},
    {GROUP_BATCHES,
     {"files-from", 0, "LIST", "read input names, one a line, from LIST or -"},
     .take = take_list},
    {GROUP_BATCHES, {"null", '0', NULL, "names in LIST end in NUL, as from find -print0"}, CALL(null)},
    {GROUP_BATCHES,
     {"skip-existing", 0, NULL, "leave out inputs whose output is there"},
     CALL(skip_existing)},
    {GROUP_BATCHES, {"shard", 0, "I/N", "take only share I of N, for I from 1 to N"}, .take = take_shard},
    {GROUP_CHECKS,
     {"timings", 0, "FILE", "write timings as JSON Lines, or CSV for .csv; - is standard output"},
     CALL(timings)},
    {GROUP_CHECKS, {"quiet", 'q', NULL, "no table, progress bar or summary"}, CALL(quiet)},
    {GROUP_CHECKS, {"explain", 0, NULL, "describe the kernel, arithmetic and back end only"}, CALL(explain)},
    {GROUP_CHECKS, {"version", 0, NULL, "show the version"}, CALL(version)},
};

static const char introduction[] = "Examples:\n"
                                   "  imgconv 1.ppm --blur 1 --shared\n"
                                   "  imgconv in.png -k sharpen.txt -o out.png\n"
                                   "  imgconv in.png -k '1 2 1;2 4 2;1 2 1' --normalize --border replicate\n"
                                   "  imgconv photos/ --unsharp 1.5 -o out/\n"
                                   "\n"
                                   "Usage: imgconv INPUT... FILTER... [OPTION...] [-o OUTPUT]\n"
                                   "       imgconv selftest | bench | model | generate | info [--help]\n"
                                   "\n"
                                   "An INPUT is an image, a matrix, a folder, or - for standard input.\n";

static const char closing[] = "\n"
                              "Exit status: 0 done; 1 a file could not be read, filtered or written;\n"
                              "2 wrong call; 3 back end unavailable.\n";

static void list_options(Option list[MOST_OPTIONS]) {
    static const char *const headings[GROUPS] = {
        [GROUP_FILTERS] = "Filters (several run in the order given):",
        [GROUP_MODIFIERS] = "Modifiers (of the filter they follow; before any filter, of all):",
        [GROUP_VALUES] = "What the samples mean:",
        [GROUP_FILES] = "Input and output:",
        [GROUP_BATCHES] = "Batches:",
        [GROUP_PLACE] = "Where it runs:",
        [GROUP_CHECKS] = "Checking and timing:"};
    const int room = MOST_OPTIONS - GROUPS - (int)COUNT_OF(own_options);
    int count = 0;
    for (OptionGroup group = 0; group < GROUPS; group++) {
        list[count] = (Option){.help = headings[group]};
        count += headings[group] != NULL;
        count += tool_list_options(group, list + count, room - count);
        for (size_t i = 0; i < COUNT_OF(own_options); i++) {
            if (own_options[i].group == group) {
                list[count++] = own_options[i].option;
            }
        }
    }
}

static bool take(void *context, const char *name, const char *value, Error *error) {
    Call *call = context;
    name = name ? name : "input";
    if ((strcmp(name, "kernel") == 0 || strcmp(name, "files-from") == 0) && exists(value)) {
        call->kept[call->kept_count++] = value;
    }
    /* These two are the library's, but they also decide what the outputs are called. */
    call->format = strcmp(name, "format") == 0 ? value : call->format;
    call->checksum = call->checksum || strcmp(name, "checksum") == 0;
    for (size_t i = 0; i < COUNT_OF(own_options); i++) {
        if (strcmp(name, own_options[i].option.name) == 0) {
            void *member = (char *)call + own_options[i].offset;
            return own_options[i].take ? own_options[i].take(call, value, error)
                   : value             ? (*(const char **)member = value) != NULL
                                       : (*(bool *)member = true);
        }
    }
    return imgconv_set(call->job, name, value, error) == IMGCONV_OK;
}

static int count_dashes(const char **names, int count) {
    int dashes = 0;
    for (int i = 0; i < count; i++) {
        dashes += strcmp(names[i], "-") == 0;
    }
    return dashes;
}

/* Other tools are called as "IN OUT", so a second input that does not exist may be meant as the output. */
static bool seems_to_name_output(const Call *call) {
    return call->input_count == 2 && !call->list_count && !call->output && !call->checksum &&
           !call->in_place && exists(call->inputs[0]) && !exists(call->inputs[1]) &&
           tool_writes_extension(path_extension(call->inputs[1]));
}

static bool check_call(const Call *call, Error *error) {
    if (call->input_count + call->list_count == 0) {
        return FAIL_CALL(error, "no input given; try 'imgconv IMAGE --blur 1', or --help");
    }
    if (count_dashes(call->inputs, call->input_count) + count_dashes(call->lists, call->list_count) > 1) {
        return FAIL_CALL(error, "standard input (-) is named twice, but can be read only once");
    }
    if (call->timings && is_image_name(call->timings)) { /* as after `--timings *.png` */
        return FAIL_CALL(error,
                         "--timings would overwrite %s, which is named like an image; use .json or .csv",
                         call->timings);
    }
    if (call->checksum && call->output && path_is_standard_output(call->output)) {
        return FAIL_CALL(
            error, "--checksum and the image cannot both use standard output; drop -o - or name a file");
    }
    if (call->in_place && (call->output || call->format || call->skip_existing)) {
        return FAIL_CALL(error, "--in-place writes each result over its input, so it does not go with %s",
                         call->output   ? "-o"
                         : call->format ? "--format"
                                        : "--skip-existing");
    }
    if (seems_to_name_output(call)) {
        return FAIL_CALL(error, "there is no input %s; to write to it, say -o %s", call->inputs[1],
                         call->inputs[1]);
    }
    return imgconv_prepare(call->job, error) == IMGCONV_OK;
}

/* A sole input that is also the output is searched all the same, as it is without --recursive. */
static void find_output_folder(Call *call) {
    struct stat *output = &call->search.output, input;
    if (!call->output || !outputs_find_folder(call->output, output) ||
        (call->input_count == 1 && !call->list_count && stat(call->inputs[0], &input) == 0 &&
         input.st_ino == output->st_ino && input.st_dev == output->st_dev)) {
        output->st_ino = 0;
    }
}

static bool list_tasks(Call *call, Tasks *tasks, Error *error) {
    if (call->search.recursive) {
        find_output_folder(call);
    }
    bool listed = true;
    for (int i = 0; listed && i < call->input_count; i++) {
        listed = search_add(&call->search, tasks, call->inputs[i], error);
    }
    for (int i = 0; listed && i < call->list_count; i++) {
        listed = search_add_list(&call->search, tasks, call->lists[i], call->null ? '\0' : '\n', error);
    }
    const bool names_outputs = call->output || !call->checksum;
    /* Collisions are sought among all inputs, not only this shard's. */
    if (!listed ||
        (call->in_place ? !outputs_name_in_place(tasks, error)
                        : names_outputs && !outputs_name(tasks, call->output, call->format, error)) ||
        !outputs_check(tasks, call->timings, call->kept, call->kept_count, error)) {
        return false;
    }
    if (call->shards) {
        tasks->from_many = true;
        tasks_keep_shard(tasks, call->shard, call->shards);
    }
    return call->in_place || outputs_check_originals(tasks, call->output,
                                                     call->search.met_output && !call->skip_existing, error);
}

static int explain_tasks(const Call *call, const Tasks *tasks) {
    int status = IMGCONV_OK;
    for (size_t i = 0; i < tasks->count && status <= IMGCONV_FAILED; i++) {
        Error error;
        if (!tool_explain(call->job, tasks->items[i].input, tasks->items[i].output, console_print_line, NULL,
                          &error)) {
            status = console_fail(&error);
        }
    }
    return status;
}

static int filter_tasks(Call *call, Tasks *tasks) {
    call->has_begun = true;
    const size_t skipped = call->skip_existing ? tasks_drop_existing(tasks) : 0;
    TimingsFile timings;
    Error error;
    /* A resumed batch adds to the timings of its earlier run. */
    if (!outputs_make_folders(tasks, call->output, &error) ||
        !timings_open(&timings, call->timings, call->skip_existing, &call->filter_notes, &error)) {
        return console_fail(&error);
    }
    const int status = batch_run(call->job, tasks, &call->search, skipped, call->quiet, &timings);
    const int timings_status = timings_close(&timings, &error) ? IMGCONV_OK : console_fail(&error);
    return MAX(status, timings_status);
}

static int run_call(Call *call, int argc, char **argv) {
    Option options[MOST_OPTIONS] = {0};
    list_options(options);
    const Command command = {"imgconv", introduction, options, closing, take};
    Error error;
    if (!options_parse(&command, argc, argv, call, &error)) {
        return console_fail(&error);
    }
    if (call->version) {
        puts("imgconv " IMGCONV_VERSION);
        return IMGCONV_OK;
    }
    Tasks tasks = {0};
    const int status = !check_call(call, &error) || !list_tasks(call, &tasks, &error) ? console_fail(&error)
                       : call->explain ? explain_tasks(call, &tasks)
                                       : filter_tasks(call, &tasks);
    tasks_free(&tasks);
    return MAX(status, call->search.unlisted ? IMGCONV_FAILED : IMGCONV_OK);
}

int filter_command(int argc, char **argv) {
    Error error = {IMGCONV_FAILED, "out of memory"};
    Call call = {.job = imgconv_new(take_note, &call),
                 .inputs = allocate((size_t)argc, sizeof(char *), &error),
                 .lists = allocate((size_t)argc, sizeof(char *), &error),
                 .kept = allocate((size_t)argc, sizeof(char *), &error)};
    const int status = call.job && call.inputs && call.lists && call.kept ? run_call(&call, argc, argv)
                                                                          : console_fail(&error);
    imgconv_free(call.job);
    buffer_free(&call.filter_notes);
    free(call.inputs);
    free(call.lists);
    free(call.kept);
    return status;
}
