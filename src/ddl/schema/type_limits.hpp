// What a type's length, scale or precision does to the values that are cast to it. Each looks
// through domains and arrays.
#pragma once

#include <optional>

#include "catalog/columns.hpp"

namespace kept::ddl {

bool wouldRound(const catalog::Column& from, const catalog::Column& to);

bool mayCutName(const catalog::Column& from, const catalog::Column& to);

struct LengthLimit {
  Oid type = 0;  // varchar, bpchar, bit or varbit, or an array of one
  int length = 0;
};

// The arguments for kept.check_length, if the cast could cut or pad a value.
std::optional<LengthLimit> lengthToCheck(const catalog::Column& from, const catalog::Column& to);

}  // namespace kept::ddl
