#include "diagnose/findings.h"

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

void findings_collect(Findings *findings, Session *session)
{
    findings->count = 0;
    bool cuda_starts = examine_driver(findings, session);
    examine_variables(findings, session, cuda_starts);
    examine_cards(findings, session, cuda_starts);
    examine_toolkit(findings, session->snapshot);
    examine_state_folder(findings, session->config.state_dir);
    for (Finding *finding = findings->at; finding < findings->at + findings->count; finding++)
        if (finding->fix.overflowed) /* half a command could do harm */
            COPY(finding->fix_buffer, "# the command that mends it is too long to show");
}
