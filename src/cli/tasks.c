#include "cli/tasks.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "core/path.h"
#include "imgconv_tool.h"

/* Takes over `input`. */
static bool append(Tasks *tasks, char *input, Error *error) {
    if (tasks->count == tasks->capacity) {
        const size_t capacity = MAX(2 * tasks->capacity, 16);
        Task *items = reallocarray(tasks->items, capacity, sizeof *items);
        if (!items) {
            free(input);
            return FAIL(error, "out of memory for the list of inputs");
        }
        tasks->items = items;
        tasks->capacity = capacity;
    }
    tasks->items[tasks->count++] = (Task){input, NULL};
    return true;
}

bool is_folder(const char *path) {
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_image_name(const char *path) {
    const char *extension = path_extension(path);
    return tool_reads_extension(extension) && strcasecmp(extension, "txt") != 0 &&
           strcasecmp(extension, "csv") != 0;
}

static int is_visible_image(const struct dirent *entry) {
    return entry->d_name[0] != '.' && is_image_name(entry->d_name);
}

static bool add_entry(Tasks *tasks, const char *folder, const struct dirent *entry, Error *error) {
    char *path = format_text(error, "%s%s%s", folder, *path_base(folder) ? "/" : "", entry->d_name);
    if (path && entry->d_type != DT_REG && is_folder(path)) {
        free(path);
        return true;
    }
    return path && append(tasks, path, error);
}

/* The command stays in the "C" locale, so alphasort orders the names by their bytes. */
static bool add_folder(Tasks *tasks, const char *folder, Error *error) {
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_visible_image, alphasort);
    if (count < 0) {
        return FAIL(error, "%s: cannot list: %s", folder, strerror(errno));
    }
    const size_t before = tasks->count;
    bool added = true;
    for (int i = 0; i < count; i++) {
        added = added && add_entry(tasks, folder, entries[i], error);
        free(entries[i]);
    }
    free(entries);
    tasks->from_many = true;
    return added && (tasks->count > before || FAIL(error, "%s: there is no image in this folder", folder));
}

bool tasks_add(Tasks *tasks, const char *path, Error *error) {
    if (is_folder(path)) {
        return add_folder(tasks, path, error);
    }
    char *copy = copy_text(path, error);
    return copy && append(tasks, copy, error);
}

static bool add_lines(Tasks *tasks, const char *list, FILE *file, char separator, Error *error) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *line = NULL;
    size_t capacity = 0, number = 0;
    bool added = true;
    for (ssize_t length; added && (length = getdelim(&line, &capacity, separator, file)) > 0;) {
        length -= line[length - 1] == separator;
        length -= separator == '\n' && length > 0 && line[length - 1] == '\r';
        line[length] = '\0';
        const bool marked = ++number == 1 && strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0;
        const char *name = line + (marked ? strlen(byte_order_mark) : 0);
        if (strlen(line) != (size_t)length) {
            added = FAIL_CALL(error,
                              "%s: line %zu holds a NUL byte; add -0 if NULs separate the names, or save "
                              "the list as UTF-8",
                              list, number);
        } else if (*name) {
            added = tasks_add(tasks, strcmp(name, "-") == 0 ? "./-" : name, error);
        }
    }
    free(line);
    return added && (feof(file) || FAIL(error, "%s: cannot read: %s", list, strerror(errno)));
}

bool tasks_add_list(Tasks *tasks, const char *list, char separator, Error *error) {
    FILE *file = strcmp(list, "-") == 0 ? stdin : fopen(list, "re");
    if (!file) {
        return FAIL(error, "%s: cannot open: %s", list, strerror(errno));
    }
    tasks->from_many = true;
    const bool added = add_lines(tasks, path_of_input(list), file, separator, error);
    if (file != stdin) {
        fclose(file);
    }
    return added;
}

static size_t keep_if(Tasks *tasks, bool (*wanted)(const Task *task, const int *detail), const int *detail) {
    const size_t before = tasks->count;
    tasks->count = 0;
    for (size_t i = 0; i < before; i++) {
        const Task task = tasks->items[i];
        if (wanted(&task, detail)) {
            tasks->items[tasks->count++] = task;
        } else {
            free(task.input);
            free(task.output);
        }
    }
    return before - tasks->count;
}

/* FNV-1a and a final mix. Resumed and spread-out runs rely on this never changing. */
static bool is_in_shard(const Task *task, const int *index_and_count) {
    uint64_t hash = 14695981039346656037u;
    for (const char *c = path_base(task->input); *c; c++) {
        hash = (hash ^ (unsigned char)*c) * 1099511628211u;
    }
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u >> 32;
    return (int)(hash % (uint64_t)index_and_count[1]) + 1 == index_and_count[0];
}

void tasks_keep_shard(Tasks *tasks, int index, int count) {
    keep_if(tasks, is_in_shard, (int[]){index, count});
}

static bool lacks_output(const Task *task, const int *unused) {
    (void)unused;
    struct stat status;
    return !task->output || strcmp(task->output, "-") == 0 || stat(task->output, &status) != 0 ||
           !S_ISREG(status.st_mode);
}

size_t tasks_drop_existing(Tasks *tasks) {
    return keep_if(tasks, lacks_output, NULL);
}

void tasks_free(Tasks *tasks) {
    for (size_t i = 0; i < tasks->count; i++) {
        free(tasks->items[i].input);
        free(tasks->items[i].output);
    }
    free(tasks->items);
}
