/* What `kill` is about to end, as a table. */
#pragma once

#include "cli/table.h"
#include "diagnose/targets.h"

void print_targets(const Snapshot *snapshot, const Targets *targets);
json_t *targets_json(const Snapshot *snapshot, const Targets *targets);
