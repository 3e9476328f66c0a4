/* Running the tasks, one or many, and reporting on them. */
#pragma once

#include "cli/folders.h"
#include "cli/timings.h"

/* Returns the exit status. `skipped` is only for the summary. */
int batch_run(imgconv_job *job, const Tasks *tasks, const Search *search, size_t skipped, bool quiet,
              TimingsFile *timings);
