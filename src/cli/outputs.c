#include "cli/outputs.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/path.h"
#include "imgconv_tool.h"

static const char PLACEHOLDER[] = "{name}";

static bool ends_in_slash(const char *path) {
    return *path && !*path_base(path);
}

static char *fill_pattern(const char *pattern, const char *name, size_t name_length, Error *error) {
    Buffer text = {0};
    for (const char *found; (found = strstr(pattern, PLACEHOLDER)); pattern = found + strlen(PLACEHOLDER)) {
        buffer_put(&text, pattern, (size_t)(found - pattern));
        buffer_put(&text, name, name_length);
    }
    buffer_put(&text, pattern, strlen(pattern) + 1);
    if (!buffer_check(&text, error)) {
        buffer_free(&text);
    }
    return (char *)text.data;
}

/* The start of `target` that is the same for all inputs, up to its last slash. */
static size_t fixed_folder_length(const char *target) {
    const char *placeholder = strstr(target, PLACEHOLDER),
               *end = placeholder ? placeholder : target + strlen(target);
    while (end > target && end[-1] != '/') {
        end--;
    }
    return (size_t)(end - target);
}

/* The length of the first part of a double extension, with its dot, as in a.ome.tif and a.fits.fz; or 0. It
 * ends the first `length` letters of `name`. */
static int first_extension_length(const char *name, int length) {
    const char *end = name + length, *dot = memrchr(name, '.', (size_t)length);
    const bool is_double =
        dot && dot > name && (strncasecmp(dot, ".ome.", 5) == 0 || strcasecmp(end, ".fz") == 0);
    return is_double ? (int)(end - dot) : 0;
}

/* A file from a tree keeps its folders, which come after the fixed ones of the target. */
static char *output_for(const Task *task, const char *target, bool to_folder, const char *format,
                        Error *error) {
    const bool from_pipe = strcmp(task->input, "-") == 0;
    const char *name = from_pipe ? "stdin" : path_base(task->input), *extension = path_extension(name);
    const int name_length = (int)(extension - name) - (*extension != '\0');
    const int stem_length = name_length - first_extension_length(name, name_length);
    const int inner_length = (int)(path_base(task->below) - task->below);
    if (format) {
        extension = format + (*format == '.');
    } else if (tool_reads_extension(extension) && !tool_writes_extension(extension)) {
        extension = "png";
    } else if (from_pipe && to_folder && !(extension = tool_extension_of_standard_input(error))) {
        return NULL;
    }
    const char *dot = *extension ? "." : "";
    if (!target) {
        const int kept = !format || strncasecmp(extension, "tif", 3) == 0 ? name_length - stem_length : 0;
        return from_pipe ? copy_text("-", error)
                         : format_text(error, "%.*s%.*s_out%.*s%s%s", inner_length, task->below, stem_length,
                                       name, kept, name + stem_length, dot, extension);
    }
    if (!to_folder && !strstr(target, PLACEHOLDER)) {
        return copy_text(target, error);
    }
    char *pattern = format_text(error, "%s%s", target, to_folder && !ends_in_slash(target) ? "/" : "");
    const int fixed = pattern ? (int)fixed_folder_length(pattern) : 0;
    char *rest = pattern ? fill_pattern(pattern + fixed, name, (size_t)name_length, error) : NULL;
    char *path = rest ? format_text(error, "%.*s%.*s%s%.*s%s%s", fixed, pattern, inner_length, task->below,
                                    rest, to_folder ? name_length : 0, name, to_folder ? dot : "",
                                    to_folder ? extension : "")
                      : NULL;
    free(pattern);
    free(rest);
    return path;
}

bool outputs_find_folder(const char *target, struct stat *folder) {
    char path[PATH_MAX];
    const size_t length = is_folder(target) ? strlen(target) : fixed_folder_length(target);
    snprintf(path, sizeof path, "%.*s", (int)length, target);
    return stat(path, folder) == 0;
}

bool outputs_name(Tasks *tasks, const char *target, const char *format, Error *error) {
    if (target && !*target) {
        return FAIL_CALL(error, "-o was given an empty name");
    }
    const bool to_folder = target && (ends_in_slash(target) || is_folder(target));
    for (size_t i = 0; i < tasks->count; i++) {
        if (!(tasks->items[i].output = output_for(&tasks->items[i], target, to_folder, format, error))) {
            return false;
        }
    }
    return true;
}

bool outputs_name_in_place(Tasks *tasks, Error *error) {
    for (Task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        if (path_is_stream(task->input)) {
            return FAIL_CALL(error, "--in-place replaces files, and %s is none", path_of_input(task->input));
        }
        if (!(task->output = copy_text(task->input, error))) {
            return false;
        }
    }
    return true;
}

/* One spelling for each file, whether or not it and its folders exist yet. */
static char *resolve(const char *path, Error *error) {
    char *resolved = realpath(*path ? path : ".", NULL);
    if (resolved || !*path || strcmp(path, "/") == 0) {
        return resolved ? resolved : copy_text(path, error);
    }
    const char *base = path_base(path);
    const int folder_length = base - path > 1 ? (int)(base - path) - 1 : (int)(base - path);
    char *folder = format_text(error, "%.*s", folder_length, path);
    resolved = folder ? resolve(folder, error) : NULL;
    free(folder);
    if (!resolved || !*base || strcmp(base, ".") == 0) {
        return resolved;
    }
    char *joined = strcmp(base, "..") == 0
                       ? format_text(error, "%.*s", (int)MAX(path_base(resolved) - resolved - 1, 1), resolved)
                       : format_text(error, "%s%s%s", resolved, ends_in_slash(resolved) ? "" : "/", base);
    free(resolved);
    return joined;
}

typedef struct {
    char *resolved;
    const char *path;
    const Task *task; /* NULL for the timings file, a kernel or a list */
    bool writes;
} Use;

static int compare_uses(const void *first, const void *second) {
    const Use *a = first, *b = second;
    const int order = strcmp(a->resolved, b->resolved);
    return order                    ? order
           : a->writes != b->writes ? b->writes - a->writes
                                    : (a->task > b->task) - (a->task < b->task);
}

static bool add_use(Use *uses, size_t *count, Use use, Error *error) {
    struct stat status;
    if (!use.path || (use.writes && stat(use.path, &status) == 0 && S_ISCHR(status.st_mode))) {
        return true;
    }
    if (strcmp(use.path, "-") == 0) {
        use.path = use.writes ? "standard output" : "standard input";
        use.resolved = copy_text(use.path, error);
    } else {
        use.resolved = resolve(use.path, error);
    }
    uses[*count] = use;
    *count += use.resolved != NULL;
    return use.resolved != NULL;
}

/* `first` is the first use of a file in sorted order, so it writes if any use does. */
static bool may_share(const Use *first, const Use *other, Error *error) {
    if (!first->writes || (first->task && first->task == other->task)) {
        return true;
    }
    if (!other->task && !other->writes) {
        return FAIL_CALL(error, "%s is read as a kernel or list, so it cannot also be written", other->path);
    }
    if (!first->task || !other->task) {
        return FAIL_CALL(error, "--timings and an image cannot both use %s", first->path);
    }
    if (other->writes) {
        return FAIL_CALL(
            error,
            "%s and %s would both be written to %s; give -o a folder, such as out/, or a {name} pattern that "
            "keeps them apart",
            first->task->input, other->task->input, first->path);
    }
    return FAIL_CALL(error, "the result of %s would replace the input %s; give -o another folder",
                     first->task->input, other->path);
}

bool outputs_check(const Tasks *tasks, const char *timings, const char *const *kept, int kept_count,
                   Error *error) {
    if (tasks->count < 2 && !timings && !kept_count) {
        return true;
    }
    Use *uses = allocate(2 * tasks->count + 1 + (size_t)kept_count, sizeof *uses, error);
    size_t count = 0;
    bool apart = uses && add_use(uses, &count, (Use){.path = timings, .writes = true}, error);
    for (int i = 0; apart && i < kept_count; i++) {
        apart = add_use(uses, &count, (Use){.path = kept[i]}, error);
    }
    for (size_t i = 0; apart && i < tasks->count; i++) {
        const Task *task = &tasks->items[i];
        apart = add_use(uses, &count, (Use){.path = task->input, .task = task}, error) &&
                add_use(uses, &count, (Use){.path = task->output, .task = task, .writes = true}, error);
    }
    if (apart) {
        qsort(uses, count, sizeof *uses, compare_uses);
    }
    for (size_t first = 0, i = 1; apart && i < count; i++) {
        first = strcmp(uses[first].resolved, uses[i].resolved) == 0 ? first : i;
        apart = first == i || may_share(&uses[first], &uses[i], error);
    }
    for (size_t i = 0; i < count; i++) {
        free(uses[i].resolved);
    }
    free(uses);
    return apart;
}

/* Another hard link to the input is a file of its own, since replacing it leaves the input as it was. */
static bool is_own_input(const Task *task) {
    struct stat status;
    char input[PATH_MAX], output[PATH_MAX];
    return paths_are_one_file(task->output, task->input) && stat(task->output, &status) == 0 &&
           (status.st_nlink == 1 || !realpath(task->input, input) || !realpath(task->output, output) ||
            strcmp(input, output) == 0);
}

bool outputs_check_originals(const Tasks *tasks, const char *target, bool among_inputs, Error *error) {
    for (const Task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        if (!task_has_output(task) || (target && strcmp(target, task->output) == 0)) {
            continue;
        }
        if (is_own_input(task)) {
            return FAIL_CALL(error,
                             "%s would be replaced by its own result; give -o another folder, or say "
                             "--in-place instead of -o",
                             task->input);
        }
        if (among_inputs) {
            return FAIL_CALL(error,
                             "%s would be replaced, and may be an original, since its folder lies among the "
                             "inputs; give -o a folder outside them, or add --skip-existing",
                             task->output);
        }
    }
    return true;
}

static bool make_parents(char *path, Error *error) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct stat status;
        *slash = '\0';
        const bool there = stat(path, &status) == 0 || mkdir(path, 0777) == 0 || errno == EEXIST ||
                           FAIL(error, "%s: cannot make the folder: %s", path, strerror(errno));
        *slash = '/';
        if (!there) {
            return false;
        }
    }
    return true;
}

bool outputs_make_folders(const Tasks *tasks, const char *target, Error *error) {
    const bool names_folders = target && (strstr(target, PLACEHOLDER) || ends_in_slash(target));
    const bool mirrors_trees = !target || is_folder(target);
    const char *last = "";
    for (size_t i = 0; i < tasks->count; i++) {
        const Task *task = &tasks->items[i];
        if (!task->output || !(names_folders || (mirrors_trees && strchr(task->below, '/')))) {
            continue;
        }
        const size_t length = (size_t)(path_base(task->output) - task->output);
        if (strncmp(last, task->output, length) != 0 && !make_parents(task->output, error)) {
            return false;
        }
        last = task->output;
    }
    return true;
}
