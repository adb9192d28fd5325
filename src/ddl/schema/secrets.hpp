// Keeps the passwords and keys of CREATE CONNECTION out of logs, errors and pg_stat_activity.
#pragma once

#include <string>

#include "algebra/function_ref.hpp"

namespace kept::ddl {

// A statement is logged before it runs, so this is for every process, and belongs to the preloaded library.
void installLogRedaction();

// Runs `body`, whose errors may quote the text.
void concealingSecrets(const std::string& text, FunctionRef<void()> body);

}  // namespace kept::ddl
