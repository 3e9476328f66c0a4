#include "core/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "core/machine.h"

enum { STACK_BYTES = 1 << 20 };

/* Waking a thread takes about this long, which is much of the time for a small image. */
static const double WATCH_MS = 0.05;

typedef struct Team {
    void (*work)(void *context, int index);
    void *context;
    int count, started;
    atomic_int finished;
    pthread_cond_t done;
    struct Team *next;
} Team;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t wanted;
    Team *waiting; /* teams with calls that nobody has started */
    int free_threads;
    atomic_int unstarted_calls;
} Pool;

static Pool pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wanted = PTHREAD_COND_INITIALIZER};
static pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned forks;

void process_lock(void) {
    pthread_mutex_lock(&process_mutex);
}

void process_unlock(void) {
    pthread_mutex_unlock(&process_mutex);
}

unsigned fork_count(void) {
    return forks;
}

/* A child has none of its parent's other threads. */
static void start_child(void) {
    pool = (Pool){.lock = PTHREAD_MUTEX_INITIALIZER, .wanted = PTHREAD_COND_INITIALIZER};
    forks++;
    process_unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(process_lock, process_unlock, start_child);
}

/* Waits a moment, without sleeping, for `number` to reach `least`. Entered and left with the lock held. */
static void watch(const atomic_int *number, int least) {
    if (*number < least) {
        pthread_mutex_unlock(&pool.lock);
        for (const double end = now_ms() + WATCH_MS; now_ms() < end; sched_yield()) {
            if (*number >= least && pthread_mutex_trylock(&pool.lock) == 0) {
                return;
            }
        }
        pthread_mutex_lock(&pool.lock);
    }
}

/* Entered and left with the lock held. */
static void run_next_call(Team *team) {
    const int index = team->started++;
    pool.unstarted_calls--;
    if (team->started == team->count) {
        Team **link = &pool.waiting;
        while (*link != team) {
            link = &(*link)->next;
        }
        *link = team->next;
    }
    pthread_mutex_unlock(&pool.lock);
    team->work(team->context, index);
    pthread_mutex_lock(&pool.lock);
    if (++team->finished == team->count) {
        pthread_cond_signal(&team->done);
    }
}

static void *serve(void *unused) {
    (void)unused;
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        watch(&pool.unstarted_calls, 1);
        while (!pool.waiting) {
            pthread_cond_wait(&pool.wanted, &pool.lock);
        }
        pool.free_threads--;
        run_next_call(pool.waiting);
        pool.free_threads++;
    }
    return NULL;
}

static bool add_thread(void) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) {
        return false;
    }
    pthread_t thread;
    const bool added = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                       pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) == 0 &&
                       pthread_create(&thread, &attributes, serve, NULL) == 0;
    pthread_attr_destroy(&attributes);
    return added;
}

void run_in_parallel(int count, void (*work)(void *context, int index), void *context) {
    if (count <= 1) {
        work(context, 0);
        return;
    }
    Team team = {.work = work, .context = context, .count = count, .done = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&pool.lock);
    team.next = pool.waiting;
    pool.waiting = &team;
    pool.unstarted_calls += count;
    while (pool.free_threads < pool.unstarted_calls - 1 && add_thread()) {
        pool.free_threads++;
    }
    pthread_cond_broadcast(&pool.wanted);
    while (team.started < count) {
        run_next_call(&team);
    }
    watch(&team.finished, count);
    while (team.finished < count) {
        pthread_cond_wait(&team.done, &pool.lock);
    }
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_destroy(&team.done);
}

struct Items {
    Worker *worker;
    void *context;
    int64_t count;
    Error *error;
    atomic_llong next;
    atomic_bool failed;
};

int64_t next_item(Items *items) {
    const int64_t item = items->next++;
    return item < items->count && !items->failed ? item : -1;
}

static void call_worker(void *context, int thread) {
    (void)thread;
    Items *items = context;
    Error error;
    if (!items->worker(items->context, items, &error) && !atomic_exchange(&items->failed, true)) {
        *items->error = error;
    }
}

bool share_items(int threads, int64_t count, Worker *worker, void *context, Error *error) {
    Items items = {worker, context, count, .error = error};
    run_in_parallel(threads, call_worker, &items);
    return !items.failed;
}
