#include "model/rules.h"
#include "base/units.h"

const char *rule_name(RuleKey key)
{
    static const char *const names[] = {"max_gpus_per_user", "max_reserve", "max_time", "max_idle",
                                        "priority"};
    return names[key];
}

/* "2h", "4" or "none". */
static void text_add_rule_value(Text *text, const Rules *rules, RuleKey key)
{
    int64_t value = rules->values[key];
    if (!value && key != RULE_PRIORITY)
        text_add(text, "none");
    else if (key == RULE_MAX_GPUS || key == RULE_PRIORITY)
        text_add(text, "%d", (int)value);
    else
        text_add_time(text, value < MILLISECOND ? 0 : value);
}

void text_add_rule(Text *text, const Rules *rules, RuleKey key)
{
    text_add(text, "%s is ", rule_name(key));
    text_add_rule_value(text, rules, key);
    text_add(text, " for you (%s)", rules->sources[key] ? rules->sources[key] : "gpuset.conf");
}

bool person_is_in(const Person *person, gid_t group)
{
    for (int i = 0; person && i < person->group_count; i++)
        if (person->groups[i] == group)
            return true;
    return false;
}
