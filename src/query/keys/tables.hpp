// Why a source's constraint can be there, and still prove nothing.
#pragma once

#include <string>

namespace kept::query {

// For a premise that no longer holds, by its identity. Empty if it is simply gone.
std::string obstacleTo(const std::string& premise);

}  // namespace kept::query
