/* An Error as the caller sees it: a status, and a sentence that its thread keeps. */
#pragma once

#include "base/error.h"
#include "gpuset.h"

/* Both keep the sentence for gpuset_error. */
gpuset_status status_report(gpuset_status status, const char *message);
gpuset_status status_of_error(const Error *error);

gpuset_status status_no_place_for_handle(void);
