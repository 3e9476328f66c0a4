/* Which modifiers go with which filters. */
#include "core/memory.h"
#include "filter/filter.h"

unsigned modifiers_given(const Modifiers *modifiers) {
    return (modifiers->has_sigma_y ? TAKES_SIGMA_Y : 0) | (modifiers->has_radius_y ? TAKES_RADIUS_Y : 0) |
           (modifiers->has_derivative ? TAKES_DERIVATIVE : 0) | (modifiers->normalize ? TAKES_NORMALIZE : 0) |
           (modifiers->kernel_size.width ? TAKES_KERNEL_SIZE : 0) |
           (modifiers->has_sigma_z ? TAKES_SIGMA_Z : 0) | (modifiers->has_radius_z ? TAKES_RADIUS_Z : 0);
}

void modifiers_keep(Modifiers *modifiers, unsigned mask) {
    modifiers->has_sigma_y &= (mask & TAKES_SIGMA_Y) != 0;
    modifiers->has_radius_y &= (mask & TAKES_RADIUS_Y) != 0;
    modifiers->has_sigma_z &= (mask & TAKES_SIGMA_Z) != 0;
    modifiers->has_radius_z &= (mask & TAKES_RADIUS_Z) != 0;
    modifiers->has_derivative &= (mask & TAKES_DERIVATIVE) != 0;
    modifiers->normalize &= (mask & TAKES_NORMALIZE) != 0;
    modifiers->kernel_size.width *= (mask & TAKES_KERNEL_SIZE) != 0;
}

bool modifiers_refuse(unsigned mask, const char *filter_name, Error *error) {
    static const char *const names[] = {"sigma-y",     "radius-y", "derivative", "normalize",
                                        "kernel-size", "sigma-z",  "radius-z"};
    const int first = __builtin_ctz(mask);
    char takers[256] = "";
    for (int i = 0; filter_kind_at(i); i++) {
        if (filter_kind_at(i)->takes >> first & 1) {
            append_text(takers, sizeof takers, "%s--%s", *takers ? ", " : "", filter_kind_at(i)->option.name);
        }
    }
    return FAIL_CALL(error, "--%s has no meaning for %s; it goes after %s", names[first], filter_name,
                     takers);
}
