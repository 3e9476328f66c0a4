#include "core/machine.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/memory.h"
#include "core/threads.h"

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

/* The tightest cgroup v2 limit on this process's group or any above it; 0 for none. */
static double cgroup_limit(const char *name) {
    static const char root[] = "/sys/fs/cgroup";
    char folder[PATH_SIZE] = "", line[PATH_SIZE - sizeof root];
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups) {
        return 0;
    }
    while (fgets(line, sizeof line, groups)) {
        if (strncmp(line, "0::", 3) == 0) {
            snprintf(folder, sizeof folder, "%s%.*s", root, (int)strcspn(line + 3, "\n"), line + 3);
        }
    }
    fclose(groups);
    double limit = 0;
    while (strlen(folder) >= strlen(root)) {
        limit = tighter(limit, read_limit(folder, name));
        *strrchr(folder, '/') = '\0';
    }
    return limit;
}

int machine_threads(void) {
    cpu_set_t allowed;
    const long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                           : sysconf(_SC_NPROCESSORS_ONLN);
    double quota = cgroup_limit("cpu.max");
    const double v1_quota = read_limit("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us");
    if (v1_quota > 0) {
        const double period = read_limit("/sys/fs/cgroup/cpu", "cpu.cfs_period_us");
        quota = v1_quota / MAX(period, 1);
    }
    const double threads = tighter(quota + (quota > 0 ? 0.999 : 0), (double)MIN(cores, MAX_THREADS));
    return threads < 1 ? 1 : (int)threads;
}

size_t machine_memory(void) {
    const double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    const double v1_limit = read_limit("/sys/fs/cgroup/memory", "memory.limit_in_bytes");
    return (size_t)tighter(tighter(cgroup_limit("memory.max"), v1_limit), physical);
}

double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}
