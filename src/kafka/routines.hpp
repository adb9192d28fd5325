// What sessions see of tables, and how they wait for them.
#pragma once

#include "catalog/addon.hpp"
#include "kafka/objects/definition.hpp"

namespace kept::kafka {

// Until each holds what its topic holds now. Raises for one in error, and with `timeout_code` at the
// deadline.
void awaitTopics(const std::vector<Definition>& tables, Timestamp deadline, int timeout_code);

std::vector<catalog::AddonProblem> tableProblems();

}  // namespace kept::kafka
