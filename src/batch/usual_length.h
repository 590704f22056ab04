/* How long a batch's lines usually run, which tells the queue when its running ones should end. */
#pragma once

#include "base/base.h"

enum { LENGTHS_REMEMBERED = 15 };

/* Zero it to begin. */
typedef struct {
    int64_t latest[LENGTHS_REMEMBERED];
    size_t count;
    int64_t usual; /* their median, so that one odd line does not move it; 0 while there is none */
} UsualLength;

/* For a line that passed. One that failed may have done so at its start. */
void usual_length_add(UsualLength *lengths, int64_t length);
