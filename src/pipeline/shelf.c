#include "pipeline/shelf.h"

#include <stdlib.h>

#include "core/threads.h"

/* A new shape displaces an old one once there are this many: enough for upright and level photographs. */
enum { KEPT_SHAPES = 2 };

enum { BYTES_PER_WEIGHT = 32 }; /* in the plan, and again as an engine packs it */

Shelf shelf_empty(void) {
    return (Shelf){.lock = PTHREAD_MUTEX_INITIALIZER, .forks = fork_count()};
}

/* A child of fork() starts afresh: its parent may have held the lock, and what the plans hold on a GPU does
 * not exist here. */
static void adopt_after_fork(Shelf *shelf) {
    if (shelf->forks == fork_count()) {
        return;
    }
    process_lock();
    if (shelf->forks != fork_count()) {
        shelf->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        shelf->first = NULL;
        shelf->forks = fork_count();
    }
    process_unlock();
}

static bool fits(const Prepared *prepared, const ImageFormat *in, int64_t magnitude,
                 const PlanOptions *options) {
    const PlanOptions *kept = &prepared->options;
    const ImageFormat *own = &prepared->plan.in;
    return own->width == in->width && own->height == in->height && own->channels == in->channels &&
           own->type == in->type && own->maxval == in->maxval && own->has_alpha == in->has_alpha &&
           prepared->magnitude == magnitude && kept->as_data == options->as_data &&
           kept->has_type == options->has_type && kept->type == options->type &&
           kept->unrounded == options->unrounded && kept->centres == options->centres &&
           kept->alpha == options->alpha && kept->mark_is_spare == options->mark_is_spare &&
           kept->has_no_data == options->has_no_data && is_mark(kept->no_data, options->no_data) &&
           kept->marks_floats_with_nan == options->marks_floats_with_nan;
}

static void destroy(Prepared *prepared) {
    runner_free(&prepared->runner);
    plan_free(&prepared->plan);
    free(prepared);
}

Prepared *shelf_take(Shelf *shelf, const Filter *filters, int count, const ImageFormat *in, int64_t magnitude,
                     const PlanOptions *options, Error *error) {
    adopt_after_fork(shelf);
    pthread_mutex_lock(&shelf->lock);
    Prepared **link = &shelf->first;
    for (int seen = 1; *link && !fits(*link, in, magnitude, options) && ((*link)->next || seen < KEPT_SHAPES);
         seen++) {
        link = &(*link)->next;
    }
    Prepared *taken = *link; /* the one that fits, or the oldest on a full shelf */
    *link = taken ? taken->next : NULL;
    pthread_mutex_unlock(&shelf->lock);
    if (taken && fits(taken, in, magnitude, options)) {
        return taken;
    }
    if (taken) {
        destroy(taken);
    }
    Prepared *prepared = allocate(1, sizeof *prepared, error);
    if (!prepared || !plan_create(&prepared->plan, filters, count, in, magnitude, options, error)) {
        free(prepared);
        return NULL;
    }
    prepared->magnitude = magnitude;
    prepared->options = *options;
    runner_init(&prepared->runner, &prepared->plan);
    return prepared;
}

void shelf_return(Shelf *shelf, Prepared *prepared, size_t most_bytes) {
    size_t bytes = prepared ? prepared->runner.host.info.shared_bytes : 0;
    for (int i = 0; prepared && i < prepared->plan.count; i++) {
        bytes += pass_weight_count(first_pass(prepared->plan.stages[i].convolutions)) * BYTES_PER_WEIGHT;
    }
    if (bytes > most_bytes) {
        destroy(prepared);
    } else if (prepared) {
        pthread_mutex_lock(&shelf->lock);
        prepared->next = shelf->first;
        shelf->first = prepared;
        pthread_mutex_unlock(&shelf->lock);
    }
}

void shelf_clear(Shelf *shelf) {
    adopt_after_fork(shelf);
    for (Prepared *prepared; (prepared = shelf->first);) {
        shelf->first = prepared->next;
        destroy(prepared);
    }
}
