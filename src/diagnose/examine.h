/* `doctor`: everything that is examined, in order. */
#pragma once

#include "observe/session.h"

/* The snapshot stays empty if the driver does not answer. */
void examine_everything(Findings *findings, Session *session);

void examine_state_folder(Findings *findings, const char *path);
void examine_site(Findings *findings, Session *session);
