/* The site's rules for people, as they stand for one user. */
#pragma once

#include "base/text.h"

#include <sys/types.h>

typedef enum {
    RULE_MAX_GPUS,
    RULE_MAX_RESERVE,
    RULE_MAX_TIME,
    RULE_MAX_IDLE,
    RULE_PRIORITY,
    RULE_COUNT
} RuleKey;

typedef struct {
    int64_t values[RULE_COUNT];      /* a limit of 0 is none */
    const char *sources[RULE_COUNT]; /* the file, line and section; NULL where nothing sets it */
} Rules;

/* One that the plan must know of. */
typedef struct {
    uid_t uid;
    Rules rules;
    gid_t *groups;
    int group_count;
} Person;

/* As the configuration has it, such as "max_time". */
const char *rule_name(RuleKey key);
/* "max_time is 2h for you (/etc/gpuset.conf:7, [group students])". */
void text_add_rule(Text *text, const Rules *rules, RuleKey key);

bool person_is_in(const Person *person, gid_t group);
