/* For a helper that others depend on, and that must not stay stopped. */
#pragma once

/* From now on the caller is continued within 2 s of a SIGSTOP. It must have every signal blocked.
 */
void keep_running(void);
