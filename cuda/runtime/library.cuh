/* For NVIDIA's optional libraries. A file lists the functions that it needs in a macro, and expands that into
 * the members of a structure named `api` and into the symbols that fill them. */
#pragma once

extern "C" {
#include "core/dynlib.h"
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define DECLARE_FUNCTION(name) decltype(&::name) name;
#define LIST_FUNCTION(name) {#name, (void *)&api.name},
#define SONAME_TEXT(value) #value
#define SONAME(library, major) library ".so." SONAME_TEXT(major)
