/* Running the tasks, one or many, and reporting on them. */
#ifndef CLI_BATCH_H
#define CLI_BATCH_H

#include "cli/tasks.h"
#include "cli/timings.h"

/* Returns the exit status. `skipped` is only for the summary. */
int batch_run(imgconv_job *job, const Tasks *tasks, size_t skipped, bool quiet, TimingsFile *timings);

#endif
