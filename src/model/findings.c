#include "model/findings.h"

#include <stdarg.h>
#include <stdio.h>

Text *finding_add(Findings *findings, Severity severity, const char *id, const char *format, ...)
{
    /* When it is full, the last place is reused, and a problem there is never forgotten. */
    bool full = findings->count == MOST_FINDINGS;
    Finding *finding = &findings->at[full ? MOST_FINDINGS - 1 : findings->count++];
    finding->id = id;
    finding->severity = full && finding->severity == PROBLEM ? PROBLEM : severity;
    va_list arguments;
    va_start(arguments, format);
    Text cause = TEXT(finding->cause);
    text_add_list(&cause, format, arguments);
    va_end(arguments);
    finding->fix = TEXT(finding->fix_buffer);
    return &finding->fix;
}

const char *finding_fix(const Finding *finding)
{
    /* Half a command could do harm. */
    return finding->fix.overflowed ? "# the command that mends it is too long to show"
                                   : finding->fix_buffer;
}
