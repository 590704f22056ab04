/* `ls --summary`: one line for a login message. */
#pragma once

#include "observe/session.h"

/* Ends the program, with a line that says so, if it has not ended in time. */
bool summary_print(Session *session, Error *error);
