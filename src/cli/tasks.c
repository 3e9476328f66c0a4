#include "cli/tasks.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "core/path.h"
#include "imgconv_tool.h"

bool tasks_add(Tasks *tasks, const char *path, size_t root_length, Error *error) {
    if (tasks->count == tasks->capacity) {
        const size_t capacity = MAX(2 * tasks->capacity, 16);
        Task *items = reallocarray(tasks->items, capacity, sizeof *items);
        if (!items) {
            return FAIL(error, "out of memory for the list of inputs");
        }
        tasks->items = items;
        tasks->capacity = capacity;
    }
    char *input = copy_text(path, error);
    if (input) {
        tasks->items[tasks->count++] = (Task){input, NULL, input + root_length};
    }
    return input != NULL;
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
    for (const char *c = task->below; *c; c++) {
        hash = (hash ^ (unsigned char)*c) * 1099511628211u;
    }
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u >> 32;
    return (int)(hash % (uint64_t)index_and_count[1]) + 1 == index_and_count[0];
}

void tasks_keep_shard(Tasks *tasks, int index, int count) {
    keep_if(tasks, is_in_shard, (int[]){index, count});
}

bool task_has_output(const Task *task) {
    struct stat status;
    return task->output && strcmp(task->output, "-") != 0 && stat(task->output, &status) == 0 &&
           S_ISREG(status.st_mode);
}

static bool lacks_output(const Task *task, const int *unused) {
    (void)unused;
    return !task_has_output(task);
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
