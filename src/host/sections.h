/* The parts of the configuration that set rules for people, and which of them count for a user. */
#pragma once

#include "base/error.h"
#include "model/rules.h"

typedef enum { FOR_EVERYBODY, FOR_GROUP, FOR_USER } Audience;

typedef struct {
    Audience audience;
    char name[64]; /* of the user or the group */
    int64_t until; /* milliseconds since 1970, or 0 */
    Rules rules;   /* it owns the sources */
} RuleSection;

typedef struct {
    RuleSection *at; /* in the order in which they were read */
    size_t count;
} Sections;

/* False for a heading that is neither "user NAME" nor "group NAME". */
bool section_parse_heading(const char *heading, RuleSection *section);
/* False if memory ran out. */
bool sections_add(Sections *sections, const RuleSection *section);
void sections_free(Sections *sections);

/* RULE_COUNT for a key that is no rule. */
RuleKey rule_named(const char *name);
bool section_set(RuleSection *section, RuleKey key, const char *what, const char *value,
                 const char *source, Error *error);

/* Whether its user or group exists. */
bool section_is_known(const RuleSection *section);
bool sections_have_groups(const Sections *sections);
/* The rules for this person, whose groups are filled in; for NULL, those outside any section. */
Rules sections_resolve(const Sections *sections, const Person *person, int64_t now);
