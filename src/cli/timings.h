/* Stage timings: the table for people, and the JSON Lines or CSV file for programs. */
#pragma once

#include <stdio.h>

#include "core/error.h"

void timings_print_table(const imgconv_job *job, const char *input, const char *output,
                         const imgconv_report *report);

typedef struct {
    const char *path;
    FILE *file; /* NULL if no timings were asked for */
    bool csv;
    int failure; /* errno of the first failed write */
} TimingsFile;

bool timings_open(TimingsFile *timings, const char *path, bool append, Error *error);

/* One record, flushed, so that an interrupted batch keeps what it has done. `failure` is NULL on success. */
void timings_write(TimingsFile *timings, const char *input, const char *output, const imgconv_report *report,
                   const char *failure);

bool timings_close(TimingsFile *timings, Error *error);
