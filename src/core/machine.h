/* What this process may use of the machine, and its clock. */
#pragma once

#include <stddef.h>

enum { MAX_THREADS = 1024 };

int machine_threads(void);   /* what affinity and the cgroup's quota allow */
size_t machine_memory(void); /* the smaller of physical memory and the cgroup's limit */
double now_ms(void);         /* monotonic */

/* The tightest limit, in bytes for "memory" and cores for "cpu", on the groups in `list` or any above them in
 * the tree at `root`; 0 for none. */
double cgroup_limit(const char *list, const char *root, const char *controller);
