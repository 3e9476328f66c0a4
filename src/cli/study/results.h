/* What imgconv bench found, and the forms in which it is shown. */
#pragma once

#include <stdio.h>

#include "cli/study/roofline.h"

typedef enum { SWEEP_IMAGE, SWEEP_BLOCK, SWEEP_BLUR, SWEEP_KERNEL, SWEEP_DILATED, SWEEPS } Sweep;

const char *sweep_name(int sweep); /* NULL past the last */

typedef struct {
    Sweep sweep;
    int backend; /* for tool_backend */
    int block;   /* 0 outside the block sweep */
    Measurement measurement;
    Roof roof;
    char skipped[256]; /* why there is no time, or empty */
} Result;

/* Results come sweep by sweep. */
typedef struct {
    Machine cpu, gpu; /* the GPU's name is empty if none was used */
    Conditions conditions;
    Result *items;
    size_t count;
} Results;

/* Each takes a Results, as document_save passes it. */
void results_print_table(FILE *file, const void *content);
void results_print_csv(FILE *file, const void *content);
void results_print_json(FILE *file, const void *content);

/* Writes SWEEP.svg for each sweep that has a time. */
bool results_plot(const Results *results, const char *folder, Error *error);
