/* What this build and this machine can do, for `imgconv info` and the studies. */
#include <string.h>

#include "backend/table.h"
#include "codec/codec.h"
#include "core/machine.h"

enum { LINE_SIZE = 1024 };

static void describe_cpu(const Notes *out) {
    char sets[LINE_SIZE] = "";
    Error error;
    const InstructionSet *set = cpu_default_instruction_set(&error);
    const char *used_set = error.message;
    for (int i = 0; cpu_instruction_set(i); i++) {
        append_text(sets, sizeof sets, " %s", cpu_instruction_set_name(i));
        used_set = cpu_instruction_set(i) == set ? cpu_instruction_set_name(i) : used_set;
    }
    note(out, "CPU: %d threads, %.1f GB; instruction sets:%s; using %s", machine_threads(),
         (double)machine_memory() / 1e9, sets, used_set);
}

void tool_describe_build(imgconv_text_function *print, void *context) {
    const Notes out = {print, context};
    char line[LINE_SIZE];
    describe_cpu(&out);
    gpu_list_devices(&out);
    note(&out, "Formats:");
    for (int i = 0; format_at(i); i++) {
        format_describe(format_at(i), line, sizeof line);
        note(&out, "  %-7s %-12s %s", format_at(i)->extension, format_at(i)->encoder ? "read, write" : "read",
             line);
    }
    note(&out, "Built-in kernels:");
    for (int i = 0; builtin_kernel_at(i); i++) {
        const char *comment = builtin_kernel_at(i)->text + strlen("# ");
        note(&out, "  %-11s %.*s", builtin_kernel_at(i)->name, (int)strcspn(comment, "\n"), comment);
    }
}

/* Lists the back ends with `is_rival` first, and then the others but `auto`. */
ToolBackend tool_backend(int index) {
    for (int rivals = 1; rivals >= 0; rivals--) {
        const Backend *backend;
        for (int i = 1; (backend = backend_at(i)); i++) {
            const bool is_rival = !backend->chooses && backend->engine != &reference_engine;
            if (is_rival == rivals && index-- == 0) {
                return (ToolBackend){backend->name, backend->engine->on_gpu, backend->takes_block, is_rival};
            }
        }
    }
    return (ToolBackend){0};
}

bool tool_has_kernel(const char *name) {
    return builtin_kernel_named(name) != NULL;
}
