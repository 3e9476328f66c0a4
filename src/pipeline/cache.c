#include "pipeline/cache.h"

#include <stdlib.h>

#include "filter/weights.h"

/* The cache keeps this many plans between calls, which is enough for portrait and landscape photographs. */
enum { KEPT_SHAPES = 2 };

enum { BYTES_PER_WEIGHT = 32 }; /* a weight is held in the plan, and again as an engine packs it */

enum { KERNEL_COPIES = 3 };     /* planning holds a kernel's weights this many times */
enum { SMALL_BYTES = 1 << 20 }; /* planning may take this much, whatever --max-memory says */

static bool same_format(const ImageFormat *a, const ImageFormat *b) {
    return a->width == b->width && a->height == b->height && a->channels == b->channels &&
           a->type == b->type && a->maxval == b->maxval && a->has_alpha == b->has_alpha;
}

/* Compares the options that depend on the input or the output. The others are the same for a whole job. */
static bool same_options(const PlanOptions *a, const PlanOptions *b) {
    return a->as_data == b->as_data && a->has_type == b->has_type && a->type == b->type &&
           a->leaves_floats == b->leaves_floats && a->unrounded == b->unrounded && a->centres == b->centres &&
           a->alpha == b->alpha && a->mark_is_spare == b->mark_is_spare && a->has_no_data == b->has_no_data &&
           is_mark(a->no_data, b->no_data) && a->marks_floats_with_nan == b->marks_floats_with_nan &&
           a->planes == b->planes;
}

bool keys_are_equal(const PlanKey *a, const PlanKey *b) {
    return same_format(&a->in, &b->in) && a->magnitude == b->magnitude &&
           same_options(&a->options, &b->options) && a->backend.backend == b->backend.backend &&
           a->backend.memory == b->backend.memory;
}

static bool fits(const Prepared *prepared, const PlanKey *key) {
    return keys_are_equal(&prepared->key, key) && !prepared->programs.gpu_broke;
}

static bool is_worth_keeping(const Prepared *prepared) {
    if (!prepared->is_planned || prepared->programs.gpu_broke) {
        return false;
    }
    size_t bytes = prepared->programs.host.program.info.shared_bytes;
    for (int i = 0; i < prepared->plan.count; i++) {
        bytes += pass_weight_count(first_pass(prepared->plan.stages[i].convolutions)) * BYTES_PER_WEIGHT;
    }
    return bytes <= prepared->key.backend.memory / KEPT_PART;
}

static void destroy(Prepared *prepared) {
    programs_free(&prepared->programs);
    if (prepared->is_planned) {
        plan_free(&prepared->plan);
    }
    pthread_mutex_destroy(&prepared->planning);
    free(prepared);
}

/* Frees the plans that are not in use, except those worth keeping among the `kept` that were taken last.
 * Freeing may wait for a GPU, so it is done without the lock. */
static void evict(Job *job, int kept) {
    Prepared *evicted = NULL;
    pthread_mutex_lock(&job->lock);
    for (Prepared **link = &job->cache, *each; (each = *link);) {
        if (each->users > 0 || (kept > 0 && is_worth_keeping(each))) {
            kept--;
            link = &each->next;
        } else {
            *link = each->next;
            each->next = evicted;
            evicted = each;
        }
    }
    pthread_mutex_unlock(&job->lock);
    for (Prepared *each; (each = evicted);) {
        evicted = each->next;
        destroy(each);
    }
}

/* Puts the entry for `key` first, and counts one more user of it. A new entry has no plan yet. */
static Prepared *find_or_add(Job *job, const PlanKey *key, Error *error) {
    pthread_mutex_lock(&job->lock);
    Prepared **link = &job->cache;
    while (*link && !fits(*link, key)) {
        link = &(*link)->next;
    }
    Prepared *prepared = *link;
    if (prepared) {
        *link = prepared->next;
    } else if ((prepared = allocate(1, sizeof *prepared, error))) {
        *prepared = (Prepared){*key, .planning = PTHREAD_MUTEX_INITIALIZER};
        programs_init(&prepared->programs, &prepared->plan, &key->backend);
    }
    if (prepared) {
        prepared->users++;
        prepared->next = job->cache;
        job->cache = prepared;
    }
    pthread_mutex_unlock(&job->lock);
    return prepared;
}

static bool make_plan(const Job *job, const PlanKey *key, Plan *plan, Error *error) {
    size_t weights = 0;
    for (int i = 0; i < job->filter_count; i++) {
        weights += kernel_weight_count(&job->filters[i].kernel);
    }
    return memory_check(weights * sizeof(double) * KERNEL_COPIES, MAX(job_memory(job), SMALL_BYTES), error) &&
           plan_create(plan, job->filters, job->filter_count, &key->in, key->magnitude, &key->options, error);
}

Prepared *cache_take(Job *job, const PlanKey *key, Error *error) {
    Prepared *prepared = find_or_add(job, key, error);
    if (!prepared) {
        return NULL;
    }
    pthread_mutex_lock(&prepared->planning);
    if (!prepared->is_planned) {
        evict(job, KEPT_SHAPES);
        prepared->is_planned = make_plan(job, key, &prepared->plan, error);
    }
    const bool is_planned = prepared->is_planned;
    pthread_mutex_unlock(&prepared->planning);
    if (!is_planned) {
        cache_return(job, prepared);
    }
    return is_planned ? prepared : NULL;
}

void cache_return_lazily(Prepared *prepared) {
    prepared->users--;
}

void cache_return(Job *job, Prepared *prepared) {
    if (prepared) {
        cache_return_lazily(prepared);
        evict(job, KEPT_SHAPES);
    }
}

void cache_clear(Job *job) {
    evict(job, 0);
}
