// The kept.* options that are stored as given, and the settings that a view pins. The others (schema,
// freeze, assert_not_null, settings) are resolved in ddl/, and the label holds what they came to.
#pragma once

#include <string>

#include "catalog/declaration/declaration.hpp"

namespace kept::catalog {

// Names are given without "kept.".
bool isOption(const std::string& name);
bool isStoredOption(const std::string& name);
void requireOption(const std::string& name);

// Each raises for an unknown name or a bad value, listing the valid ones.
void setOption(Declaration& declaration, const std::string& name, const std::string& value);
void resetOption(Declaration& declaration, const std::string& name);
bool booleanOption(const std::string& name, const std::string& value);

// The session's values of the settings that can change a built-in function's result.
pg::Settings currentSettings();

bool isPinnedSetting(const std::string& name);

// Raises unless the name is one of those settings.
void pinSetting(Declaration& declaration, const std::string& name, const std::string& value);

// Raises if this server does not accept one of the values.
void checkSettings(const pg::Settings& settings);

}  // namespace kept::catalog
