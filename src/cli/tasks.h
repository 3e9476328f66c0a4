/* The list of inputs, and the output that each goes to. */
#pragma once

#include "core/memory.h"

typedef struct {
    char *input, *output; /* `output` may be NULL */
    const char *below;    /* the end of `input`: its path below the folder that was named, or else its name */
} Task;

typedef struct {
    Task *items;
    size_t count, capacity;
    bool from_many; /* a folder or a list was named, so this is a batch even with one file */
} Tasks;

bool is_folder(const char *path); /* never for "-" */

/* By extension. A .txt or .csv does not count: it is far more often notes, a kernel or timings than a matrix.
 */
bool is_image_name(const char *path);

bool tasks_add(Tasks *tasks, const char *path, size_t root_length, Error *error);

/* Keeps share `index` (from 1) of `count`. A file's share depends on `below` alone. */
void tasks_keep_shard(Tasks *tasks, int index, int count);

bool task_has_output(const Task *task); /* whether a file of that name is there already */

/* Drops the tasks whose output file is there, and returns how many. */
size_t tasks_drop_existing(Tasks *tasks);

void tasks_free(Tasks *tasks);
