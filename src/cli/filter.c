/* The main command: imgconv INPUT... FILTER... */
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

enum { MOST_SHARDS = 1000000, MOST_OWN_OPTIONS = 5 /* in one group */ };

/* There is room for every argument. */
typedef struct {
    const char **items;
    int count;
} Names;

typedef struct {
    imgconv_job *job;
    Names inputs, lists;
    Names kept; /* the kernel files and lists, which no output may replace */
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

static bool set_shard(const CommandOption *option, const char *value, Error *error) {
    Call *call = option->target;
    char *slash, *end = NULL;
    const long index = strtol(value, &slash, 10), count = *slash == '/' ? strtol(slash + 1, &end, 10) : 0;
    if (!end || *end || index < 1 || index > count || count > MOST_SHARDS) {
        return FAIL_CALL(error, "--shard takes I/N with I from 1 to N, such as 1/4, not '%s'", value);
    }
    call->shard = (int)index;
    call->shards = (int)count;
    return true;
}

static bool add_input(const CommandOption *option, const char *value, Error *error) {
    (void)error;
    Names *inputs = option->target;
    inputs->items[inputs->count++] = value;
    return true;
}

static void keep_file(Call *call, const char *path) {
    if (exists(path)) {
        call->kept.items[call->kept.count++] = path;
    }
}

static bool add_list(const CommandOption *option, const char *value, Error *error) {
    (void)error;
    Call *call = option->target;
    call->lists.items[call->lists.count++] = value;
    keep_file(call, value);
    return true;
}

/* Three of the library's options also decide which outputs are allowed and what they are called. */
static bool set_library_option(const CommandOption *option, const char *value, Error *error) {
    Call *call = option->target;
    if (strcmp(option->name, "kernel") == 0) {
        keep_file(call, value);
    }
    call->format = strcmp(option->name, "format") == 0 ? value : call->format;
    call->checksum = call->checksum || strcmp(option->name, "checksum") == 0;
    return imgconv_set(call->job, option->name, value, error) == IMGCONV_OK;
}

static const char introduction[] =
    "Examples:\n"
    "  imgconv photo.jpg --gaussian 2 -o soft.jpg\n"
    "  imgconv photos/ --unsharp 1.5 -o out/\n"
    "  imgconv in.png -k '1 2 1;2 4 2;1 2 1' --normalize --border replicate\n"
    "  imgconv 1.ppm --blur 1 --shared\n"
    "\n"
    "Usage: imgconv INPUT... FILTER... [OPTION...] [-o OUTPUT]\n"
    "       imgconv selftest   check every back end\n"
    "       imgconv bench      time the back ends\n"
    "       imgconv model      predict a convolution's time\n"
    "       imgconv generate   make a test image\n"
    "       imgconv info       list processors, formats and built-in kernels\n"
    "\n"
    "An INPUT is a file, a folder, or - for standard input.\n"
    "Images: .jpg .png .tif .webp .bmp .tga .hdr .ppm .pgm .pbm .pnm .pam .pfm .fits,\n"
    "and .gif as input only. Matrices: .npy, or text in .txt .csv .tsv .in .mat.\n";

static const char closing[] =
    "\n"
    "Exit status: 0 done; 1 a file failed; 2 wrong arguments; 3 back end unavailable.\n";

static void list_options(Call *call, CommandOption list[MOST_OPTIONS]) {
    static const char *const headings[GROUPS] = {
        [GROUP_FILTERS] = "Filters (run in the order given):",
        [GROUP_MODIFIERS] = "Modifiers (change the preceding filter, or all if given first):",
        [GROUP_VALUES] = "Transparency, missing data and precision:",
        [GROUP_FILES] = "Input and output:",
        [GROUP_BATCHES] = "Batches:",
        [GROUP_PLACE] = "CPU and GPU:",
        [GROUP_CHECKS] = "Checking and timing:"};
    const CommandOption own[GROUPS][MOST_OWN_OPTIONS + 1] = {
        [GROUP_FILES] =
            {{"output", 'o', "OUT",
              "a file, a folder/, a pattern like 'out/{name}.png', or - for standard output; default "
              "NAME_out.EXT",
              set_text, .target = &call->output},
             {"input", 'i', "FILE", "another way to name an input", add_input, .target = &call->inputs},
             {"in-place", 0, NULL, "replace each input with its result", set_flag,
              .target = &call->in_place}},
        [GROUP_BATCHES] = {{"recursive", 'r', NULL, "include subfolders, and recreate them in the output",
                            set_flag, .target = &call->search.recursive},
                           {"files-from", 0, "LIST", "read input names from the file LIST or -, one per line",
                            add_list, .target = call},
                           {"null", '0', NULL, "--files-from names end in NUL (find -print0)", set_flag,
                            .target = &call->null},
                           {"skip-existing", 0, NULL, "skip inputs whose output exists", set_flag,
                            .target = &call->skip_existing},
                           {"shard", 0, "I/N", "split the inputs into N parts, and filter part I (from 1)",
                            set_shard, .target = call}},
        [GROUP_CHECKS] = {
            {"timings", 0, "FILE",
             "save timings as JSON Lines, or as CSV in a .csv FILE; use - for standard output", set_text,
             .target = &call->timings},
            {"quiet", 'q', NULL, "hide timings, progress and summary", set_flag, .target = &call->quiet},
            {"explain", 0, NULL, "describe the job without running it", set_flag, .target = &call->explain},
            {"version", 0, NULL, "show the version", set_flag, .target = &call->version}}};
    int count = 0;
    for (OptionGroup group = 0; group < GROUPS; group++) {
        list[count] = (CommandOption){.help = headings[group]};
        count += headings[group] != NULL;
        Option known[MOST_OPTIONS];
        const int known_count = tool_list_options(
            group, known, MOST_OPTIONS - count - (GROUPS - (int)group) * (MOST_OWN_OPTIONS + 1));
        for (const Option *option = known; option < known + known_count; option++) {
            list[count++] = (CommandOption){option->name, option->letter,     option->argument,
                                            option->help, set_library_option, .target = call};
        }
        for (const CommandOption *option = own[group]; option->name; option++) {
            list[count++] = *option;
        }
    }
}

static int count_dashes(const Names *names) {
    int dashes = 0;
    for (int i = 0; i < names->count; i++) {
        dashes += strcmp(names->items[i], "-") == 0;
    }
    return dashes;
}

/* Other tools are called as "IN OUT", so a second input that does not exist may be meant as the output. */
static bool seems_to_name_output(const Call *call) {
    return call->inputs.count == 2 && !call->lists.count && !call->output && !call->checksum &&
           !call->in_place && exists(call->inputs.items[0]) && !exists(call->inputs.items[1]) &&
           tool_writes_extension(path_extension(call->inputs.items[1]));
}

/* An input that does not exist may be a piece of an option that has come loose. */
static bool check_input(const char *word, const CommandOption *options, Error *error) {
    if (is_subcommand(word) && !exists(word)) {
        return FAIL_CALL(error, "a command comes before its options: imgconv %s [OPTION...]", word);
    }
    /* Word processors turn two hyphens into an en dash or an em dash. */
    if ((strncmp(word, "\u2013", 3) == 0 || strncmp(word, "\u2014", 3) == 0) && !exists(word)) {
        return FAIL_CALL(error, "%s begins with a long dash; options begin with - or --", word);
    }
    const CommandOption *option = options;
    while (option->help && !(option->name && strcmp(option->name, word) == 0)) {
        option++;
    }
    const bool is_option = option->help || strcmp(word, "help") == 0;
    const bool is_kernel = tool_has_kernel(word) && !*path_extension(word);
    if ((!is_option && !is_kernel && !parse_numbers(word, 1, &(double){0})) || exists(word)) {
        return true;
    }
    return is_option || is_kernel
               ? FAIL_CALL(error, "there is no input %s; did you mean %s%s?", word, is_option ? "--" : "-k ",
                           word)
               : FAIL_CALL(error,
                           "there is no input %s, and no option takes that number; join an option's numbers "
                           "with commas, and quote a kernel: -k '1 2 1'",
                           word);
}

static bool check_call(const Call *call, const CommandOption *options, Error *error) {
    for (int i = 0; i < call->inputs.count; i++) {
        if (!check_input(call->inputs.items[i], options, error)) {
            return false;
        }
    }
    if (call->inputs.count + call->lists.count == 0) {
        return FAIL_CALL(error, "no input given; try 'imgconv IMAGE --blur 1', or --help");
    }
    if (count_dashes(&call->inputs) + count_dashes(&call->lists) > 1) {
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
        return FAIL_CALL(error, "there is no input %s; to write to it, say -o %s", call->inputs.items[1],
                         call->inputs.items[1]);
    }
    return imgconv_prepare(call->job, error) == IMGCONV_OK;
}

/* A sole input that is also the output is searched all the same, as it is without --recursive. */
static void find_output_folder(Call *call) {
    struct stat *output = &call->search.output, input;
    if (!call->output || !outputs_find_folder(call->output, output) ||
        (call->inputs.count == 1 && !call->lists.count && stat(call->inputs.items[0], &input) == 0 &&
         input.st_ino == output->st_ino && input.st_dev == output->st_dev)) {
        output->st_ino = 0;
    }
}

static bool list_tasks(Call *call, Tasks *tasks, Error *error) {
    if (call->search.recursive) {
        find_output_folder(call);
    }
    bool listed = true;
    for (int i = 0; listed && i < call->inputs.count; i++) {
        listed = search_add(&call->search, tasks, call->inputs.items[i], error);
    }
    for (int i = 0; listed && i < call->lists.count; i++) {
        listed = search_add_list(&call->search, tasks, call->lists.items[i], call->null ? '\0' : '\n', error);
    }
    search_count_unread(&call->search);
    const bool names_outputs = call->output || !call->checksum;
    /* Collisions are sought among all inputs, not only this shard's. */
    if (!listed ||
        (call->in_place ? !outputs_name_in_place(tasks, error)
                        : names_outputs && !outputs_name(tasks, call->output, call->format, error)) ||
        !outputs_check(tasks, call->timings, call->kept.items, call->kept.count, error)) {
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
    CommandOption options[MOST_OPTIONS] = {0};
    list_options(call, options);
    const Command command = {"imgconv", introduction, options, closing,
                             .operand = {.set = add_input, .target = &call->inputs}};
    Error error;
    if (!options_parse(&command, argc, argv, &error)) {
        return console_fail(&error);
    }
    if (call->version) {
        puts("imgconv " IMGCONV_VERSION);
        return IMGCONV_OK;
    }
    Tasks tasks = {0};
    const int status = !check_call(call, options, &error) || !list_tasks(call, &tasks, &error)
                           ? console_fail(&error)
                       : call->explain ? explain_tasks(call, &tasks)
                                       : filter_tasks(call, &tasks);
    tasks_free(&tasks);
    return MAX(status, call->search.unlisted ? IMGCONV_FAILED : IMGCONV_OK);
}

int filter_command(int argc, char **argv) {
    Error error = {IMGCONV_FAILED, "out of memory"};
    Call call = {.job = imgconv_new(take_note, &call),
                 .inputs.items = allocate((size_t)argc, sizeof(char *), &error),
                 .lists.items = allocate((size_t)argc, sizeof(char *), &error),
                 .kept.items = allocate((size_t)argc, sizeof(char *), &error)};
    const int status = call.job && call.inputs.items && call.lists.items && call.kept.items
                           ? run_call(&call, argc, argv)
                           : console_fail(&error);
    imgconv_free(call.job);
    buffer_free(&call.filter_notes);
    free(call.inputs.items);
    free(call.lists.items);
    free(call.kept.items);
    return status;
}
