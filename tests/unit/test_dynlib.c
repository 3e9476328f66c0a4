/* Loading whichever version of a library is installed. */
#include <string.h>

#include "check.h"
#include "core/dynlib.h"

static double (*cube_root)(double);
static const Symbol symbols[] = {{"cbrt", &cube_root}};

static void a_later_name_stands_in_for_a_missing_one(void) {
    Error error;
    CHECK(dynlib_load("libabsent.so.2 libm.so.6 libabsent.so.1", symbols, 1, &error) && cube_root(8) == 2);
}

static void the_first_name_is_blamed(void) {
    Error error;
    CHECK(!dynlib_load("libabsent.so.2 libabsent.so.1", symbols, 1, &error) &&
          strstr(error.message, "libabsent.so.2"));
}

int main(void) {
    RUN(a_later_name_stands_in_for_a_missing_one);
    RUN(the_first_name_is_blamed);
    return check_summary();
}
