/* What this process may use of the machine, and its clock. */
#ifndef CORE_MACHINE_H
#define CORE_MACHINE_H

#include <stddef.h>

int machine_threads(void);   /* what affinity and the cgroup's quota allow */
size_t machine_memory(void); /* the smaller of physical memory and the cgroup's limit */
double now_ms(void);         /* monotonic */

#endif
