/* What -o means for each input. */
#pragma once

#include <sys/stat.h>

#include "cli/tasks.h"

/* `target` is the argument of -o and `format` that of --format; either may be NULL. */
bool outputs_name(Tasks *tasks, const char *target, const char *format, Error *error);

/* The folder that all outputs go into, if `target` names one and it is there. */
bool outputs_find_folder(const char *target, struct stat *folder);

/* Refuses two writers of one file, and an output that another task reads or that is among the `kept` kernel
 * files and lists. `timings` may be NULL. */
bool outputs_check(const Tasks *tasks, const char *timings, const char *const *kept, int kept_count,
                   Error *error);

/* For --in-place: each output is its input. */
bool outputs_name_in_place(Tasks *tasks, Error *error);

/* Refuses an output that is its own input, unless `target` names that very file. Where the outputs' folder
 * lies `among_inputs`, any file that is there may be an original, and is refused too. */
bool outputs_check_originals(const Tasks *tasks, const char *target, bool among_inputs, Error *error);

/* Makes the folders that a tree, or a folder or pattern `target`, calls for. */
bool outputs_make_folders(const Tasks *tasks, const char *target, Error *error);
