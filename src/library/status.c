#include "library/status.h"
#include "base/text.h"

static _Thread_local char last_message[MESSAGE_SIZE];

gpuset_status status_report(gpuset_status status, const char *message)
{
    Text text = TEXT(last_message);
    text_add_printable(&text, message);
    return status;
}

gpuset_status status_of_error(const Error *error)
{
    static const gpuset_status statuses[] = {
        [ERROR_NONE] = GPUSET_SYSTEM,           [ERROR_USAGE] = GPUSET_INVALID,
        [ERROR_IMPOSSIBLE] = GPUSET_IMPOSSIBLE, [ERROR_BUSY] = GPUSET_BUSY,
        [ERROR_DRIVER] = GPUSET_DRIVER,         [ERROR_SYSTEM] = GPUSET_SYSTEM,
    };
    return status_report(statuses[error->kind], error->message);
}

gpuset_status status_no_place_for_handle(void)
{
    return status_report(GPUSET_INVALID,
                         "'gpus' is NULL; pass the address of a gpuset_gpus pointer");
}

const char *gpuset_error(void)
{
    return last_message;
}

const char *gpuset_version(void)
{
    return GPUSET_VERSION;
}
