/* A job file, up to the scripts that its lines' shells are given. */
#include "batch/job_file.h"
#include "batch/line_guards.h"
#include "scratch.h"

static void check(char *text, size_t size)
{
    static JobText job;
    static char buffer[8 * LONGEST_COMMAND];
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/jobs", scratch);
    put_parts(text, size, (const char *[]){"jobs", NULL});
    const LineCheck rules = {
        .job = &(JobSpec){0}, .vendor = sample_machine()->vendor, .own_mask = "0"};
    JobFile file;
    Error error;
    bool is_read = job_file_read(&file, path, &rules, &error);
    REQUIRE(is_read || error.message[0]);
    for (size_t i = 0; is_read && i < file.count; i++) {
        char key[JOB_KEY_SIZE];
        job_key(&file.jobs[i], key);
        REQUIRE(job_file_find(&file, key) == &file.jobs[i]);
        REQUIRE(job_file_text(&file, &file.jobs[i], &job, &error));
        Text script = TEXT(buffer);
        setup_add_script(&script, job.setup, file.shell.dialect, "MASK");
        line_add_mask_guard(&script, job.command, file.shell.dialect, "MASK");
        size_t before = script.length;
        line_add_watched(&script, job.command, file.shell.dialect);
        REQUIRE(script.length - before >= strlen(job.command));
    }
    job_file_close(&file);
}
