/* Limits of control groups, read from a made-up tree. */
#include <string.h>
#include <sys/stat.h>

#include "check.h"
#include "codec_files.h"
#include "core/machine.h"

static void put_text(const char *path, const char *text) {
    char folder[256];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0700);
    }
    put_file(path, text, strlen(text));
}

static void version_1_limits_below_the_root(void) {
    put_text("one/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put_text("one/memory/slurm/job_7/memory.limit_in_bytes", "1000000\n");
    put_text("one/memory/slurm/job_7/step_0/memory.limit_in_bytes", "5000000\n");
    put_text("one/cpu/cpu.cfs_quota_us", "-1\n");
    put_text("one/cpu/pod/cpu.cfs_quota_us", "150000\n");
    put_text("one/cpu/pod/cpu.cfs_period_us", "100000\n");
    put_text("list", "9:cpuset:/other\n7:memory:/slurm/job_7/step_0\n3:cpuacct,cpu:/pod\n0::/\n");
    CHECK(cgroup_limit("list", "one", "memory") == 1000000);
    CHECK(cgroup_limit("list", "one", "cpu") == 1.5);
}

static void a_container_sees_its_group_at_the_root(void) {
    put_text("inner/memory/memory.limit_in_bytes", "4096\n");
    put_text("list", "7:memory:/docker/0123\n");
    CHECK(cgroup_limit("list", "inner", "memory") == 4096);
    CHECK(cgroup_limit("list", "inner", "cpu") == 0);
}

static void version_2_takes_the_tightest_above(void) {
    put_text("two/a/memory.max", "2048\n");
    put_text("two/a/b/memory.max", "max\n");
    put_text("two/cpu.max", "400000 100000\n");
    put_text("two/a/b/cpu.max", "max 100000\n");
    put_text("list", "0::/a/b\n");
    CHECK(cgroup_limit("list", "two", "memory") == 2048);
    CHECK(cgroup_limit("list", "two", "cpu") == 4);
    CHECK(cgroup_limit("missing", "two", "cpu") == 0);
}

int main(void) {
    enter_scratch_folder();
    RUN(version_1_limits_below_the_root);
    RUN(a_container_sees_its_group_at_the_root);
    RUN(version_2_takes_the_tightest_above);
    return check_summary();
}
