#include "core/machine.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/memory.h"

enum { PATH_SIZE = 1024 };

/* Reads "LIMIT" or "LIMIT PERIOD" and returns their ratio; 0 for a missing file, "max" or -1. */
static double read_limit(const char *folder, const char *name) {
    char text[PATH_SIZE + 64];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    if (!file) {
        return 0;
    }
    double limit = 0;
    if (fgets(text, sizeof text, file)) {
        char *rest;
        limit = strtod(text, &rest);
        const double period = strtod(rest, NULL);
        limit /= period > 0 ? period : 1;
    }
    fclose(file);
    return MAX(limit, 0);
}

static double tighter(double a, double b) {
    return a > 0 && (b <= 0 || a < b) ? a : b;
}

static bool lists(const char *controllers, const char *wanted) {
    for (const char *at = controllers; *at; at += strspn(at, ",")) {
        const size_t length = strcspn(at, ",");
        if (length == strlen(wanted) && strncmp(at, wanted, length) == 0) {
            return true;
        }
        at += length;
    }
    return false;
}

static double limit_of_group(const char *folder, bool is_version_1, bool of_memory) {
    if (!is_version_1) {
        return read_limit(folder, of_memory ? "memory.max" : "cpu.max");
    }
    const double limit = read_limit(folder, of_memory ? "memory.limit_in_bytes" : "cpu.cfs_quota_us");
    return of_memory || limit == 0 ? limit : limit / MAX(read_limit(folder, "cpu.cfs_period_us"), 1);
}

/* Each line of the list is "NUMBER:CONTROLLERS:PATH". Version 2 names no controllers, and version 1 has a
 * tree for each. A container sees only part of its path, and the walk up passes over what is missing. */
double cgroup_limit(const char *list, const char *root, const char *controller) {
    FILE *groups = fopen(list, "re");
    if (!groups) {
        return 0;
    }
    double limit = 0;
    for (char line[PATH_SIZE / 2]; fgets(line, sizeof line, groups);) {
        char *path = line, folder[PATH_SIZE];
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (!path || (*controllers && !lists(controllers, controller))) {
            continue;
        }
        const int top = snprintf(folder, PATH_SIZE / 2, "%s/%s", root, *controllers ? controller : ".");
        snprintf(folder + top, PATH_SIZE / 2, "%.*s/", (int)strcspn(path, "\n"), path);
        for (char *slash; (slash = strrchr(folder, '/')) >= folder + top;) {
            *slash = '\0';
            limit = tighter(limit, limit_of_group(folder, *controllers, strcmp(controller, "memory") == 0));
        }
    }
    fclose(groups);
    return limit;
}

typedef struct {
    _Atomic double value, expiry_ms;
} Limit;

/* Reading takes longer than filtering a small image, and a program may make a job for each. */
static double own_limit(const char *controller, Limit *known) {
    enum { FRESH_MS = 1000 };
    if (now_ms() >= known->expiry_ms) {
        known->value = cgroup_limit("/proc/self/cgroup", "/sys/fs/cgroup", controller);
        known->expiry_ms = now_ms() + FRESH_MS;
    }
    return known->value;
}

int machine_threads(void) {
    cpu_set_t allowed;
    const long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                           : sysconf(_SC_NPROCESSORS_ONLN);
    static Limit known;
    const double quota = own_limit("cpu", &known);
    const double threads = tighter(quota + (quota > 0 ? 0.999 : 0), (double)MIN(cores, MAX_THREADS));
    return threads < 1 ? 1 : (int)threads;
}

size_t machine_memory(void) {
    static _Atomic double physical;
    if (physical == 0) {
        physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    }
    static Limit known;
    return (size_t)tighter(own_limit("memory", &known), physical);
}

double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}
