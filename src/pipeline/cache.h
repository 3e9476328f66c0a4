/* Keeps a job's plans with their programs, for every call on an image of the same shape. */
#pragma once

#include "pipeline/job.h"

/* What a plan and its programs are made from, besides the job's filters. */
typedef struct {
    ImageFormat in;
    int64_t magnitude; /* as in plan_create */
    PlanOptions options;
    BackendOptions backend;
} PlanKey;

bool keys_are_equal(const PlanKey *a, const PlanKey *b);

/* A plan with its programs. Concurrent calls share one, since neither changes once it is made. */
typedef struct Prepared {
    PlanKey key;
    Plan plan;
    Programs programs;

    pthread_mutex_t planning; /* held while `plan` is made */
    bool is_planned;
    atomic_int users;
    struct Prepared *next;
} Prepared;

/* Finds or makes the plan for `key`, which lasts until cache_return. */
Prepared *cache_take(Job *job, const PlanKey *key, Error *error);
void cache_return(Job *job, Prepared *prepared); /* takes NULL too */

/* As cache_return, but frees nothing yet, since freeing a program may wait for all work on a GPU. */
void cache_return_lazily(Prepared *prepared);

/* Frees the plans that are not in use. Call it whenever the job's filters or options change. */
void cache_clear(Job *job);
