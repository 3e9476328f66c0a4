/* The whole unit-test framework. Each test program ends with `return check_summary();`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

static struct {
    int passed, failed, skipped;
    bool current_failed, current_skipped;
} check_state;

static inline bool check_failed(const char *file, int line, const char *condition) {
    printf("%s:%d: failed: %s\n", file, line, condition);
    check_state.current_failed = true;
    return false;
}

/* Has the condition's value, so a test can stop early: if (!CHECK(p)) return; */
#define CHECK(condition) ((condition) ? true : (check_failed(__FILE__, __LINE__, #condition), false))

/* Marks the running test as skipped; it should then return. */
static inline void check_skip(const char *what, const char *reason) {
    printf("skipped %s: %s\n", what, reason);
    check_state.current_skipped = true;
}

/* Counts everything checked since the last call as one test. */
static inline void check_count(const char *name) {
    if (check_state.current_failed) {
        printf("FAILED %s\n", name);
        check_state.failed++;
    } else if (check_state.current_skipped) {
        check_state.skipped++;
    } else {
        check_state.passed++;
    }
    check_state.current_failed = check_state.current_skipped = false;
    fflush(stdout);
}

#define RUN(test) (test(), check_count(#test))

static inline int check_summary(void) {
    printf("%d passed, %d failed, %d skipped\n", check_state.passed, check_state.failed, check_state.skipped);
    return check_state.failed > 0;
}

/* A seeded generator (a 64-bit LCG's upper half), the same on every platform. */
static inline uint32_t random_bits(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}

static inline int random_between(uint64_t *state, int low, int high) {
    return (int)(low + (int64_t)(random_bits(state) % (uint64_t)((int64_t)high - low + 1)));
}
