/* `usage --sample`. */
#pragma once

#include "observe/session.h"

bool usage_take_sample(Session *session, Error *error);
