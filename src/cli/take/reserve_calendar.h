/* `reserve --at` and `reserve --extend`. */
#pragma once

#include "acquire/grant.h"
#include "cli/command.h"

/* The grant has the booking, and `said` its time in words. `from` is in seconds since 1970. */
bool reserve_book(const Arguments *arguments, Session *session, const Request *request,
                  Grant *grant, int64_t *from, Text *said, Error *error);

bool reserve_extend(const Arguments *arguments, Session *session, Error *error);
