/* Running the tasks, one or many, and reporting on them. */
#pragma once

#include "cli/tasks.h"
#include "cli/timings.h"

/* Returns the exit status. `skipped` is only for the summary. */
int batch_run(imgconv_job *job, const Tasks *tasks, size_t skipped, bool quiet, TimingsFile *timings);
