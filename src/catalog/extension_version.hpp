// The server loads one library, but each database has its own version of the extension's SQL. Neither
// knows the other's system tables and routines unless the versions are equal.
#pragma once

#include <optional>
#include <string>

#include "pg/error.hpp"

namespace kept::catalog {

std::string installedVersion();  // empty where the extension is absent

// What is wrong and its cure. Nothing where the extension is absent, or in the middle of an upgrade.
std::optional<pg::Report> versionMismatch();

void requireMatchingVersion();

}  // namespace kept::catalog
