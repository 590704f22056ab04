/* A Request from words such as "count=2", which are the commands' long options. */
#pragma once

#include "model/request.h"

/* `words` ends in NULL, or is NULL. The request points into it. */
bool request_from_words(const char *const *words, Request *request, Error *error);
