/* Plans that are kept, with their programs, for the next image of the same shape. */
#pragma once

#include "backend/runner.h"

/* One call has it at a time. */
typedef struct Prepared {
    Plan plan;
    Runner runner;
    int64_t magnitude;
    PlanOptions options;
    struct Prepared *next;
} Prepared;

typedef struct {
    pthread_mutex_t lock;
    Prepared *first;   /* the one that was used last */
    atomic_uint forks; /* the fork_count of the process that the lock and the plans belong to */
} Shelf;

Shelf shelf_empty(void);

/* Takes a plan off the shelf, or else makes it as plan_create does. The filters, and the options that do not
 * depend on files, must be the same until shelf_clear. */
Prepared *shelf_take(Shelf *shelf, const Filter *filters, int count, const ImageFormat *in, int64_t magnitude,
                     const PlanOptions *options, Error *error);

/* Takes NULL too. A plan whose weights and tables hold more than `most_bytes` is freed instead. */
void shelf_return(Shelf *shelf, Prepared *prepared, size_t most_bytes);
void shelf_clear(Shelf *shelf);
