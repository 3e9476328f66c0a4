/* The time of each phase of a run: the table for people, and the JSON Lines or CSV file for programs. */
#pragma once

#include <stdio.h>

#include "core/memory.h"

void timings_print_table(const imgconv_job *job, const char *input, const char *output,
                         const imgconv_report *report);

typedef struct {
    const char *path;
    FILE *file; /* NULL if no timings were asked for */
    bool csv;
    int failure;                /* errno of the first failed write */
    const Buffer *common_notes; /* on the job's filters, which every input gets */
} TimingsFile;

/* The function of a Notes whose context is a Buffer, in which each text ends with a zero. */
void timings_keep_note(void *buffer, const char *text);

bool timings_open(TimingsFile *timings, const char *path, bool append, const Buffer *common_notes,
                  Error *error);

/* One record, flushed, so that an interrupted batch keeps what it has done. `failure` is NULL on success. */
void timings_write(TimingsFile *timings, const char *input, const char *output, const imgconv_report *report,
                   const Buffer *notes, const char *failure);

bool timings_close(TimingsFile *timings, Error *error);
