/* What every unit test includes. */
#pragma once

#include "pick.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail /* base/error.h has its own */

#define TEST(name) static void name(void **state __attribute__((unused)))
