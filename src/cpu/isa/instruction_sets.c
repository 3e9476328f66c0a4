/* Which instruction sets this build has and this processor can run. */
#include "core/parse.h"
#include "cpu/isa/kernels.h"

enum { MAX_SETS = 3 };

/* The features checked here are those that mk/cpu.mk turns on for each file, but for F16C, which every
 * processor with AVX2 has. */
static int usable_sets(const InstructionSet *sets[MAX_SETS]) {
    int count = 0;
    sets[count++] = &cpu_portable;
#ifdef HAVE_avx2
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        sets[count++] = &cpu_avx2;
    }
#endif
#ifdef HAVE_avx512
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512vnni")) {
        sets[count++] = &cpu_avx512;
    }
#endif
#ifdef HAVE_neon
    sets[count++] = &cpu_neon;
#endif
    return count;
}

const InstructionSet *cpu_instruction_set(int index) {
    const InstructionSet *sets[MAX_SETS];
    const int count = usable_sets(sets);
    return index >= 0 && index < count ? sets[index] : NULL;
}

const char *cpu_instruction_set_name(int index) {
    return cpu_instruction_set(index) ? cpu_instruction_set(index)->name : NULL;
}

const InstructionSet *cpu_default_instruction_set(Error *error) {
    const InstructionSet *sets[MAX_SETS];
    int index = usable_sets(sets) - 1;
    return choice_from_environment("IMGCONV_ISA", cpu_instruction_set_name, &index, error) ? sets[index]
                                                                                           : NULL;
}
