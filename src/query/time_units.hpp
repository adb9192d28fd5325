// The fixed arguments of functions of times: their units, strides and formats.
#pragma once

#include <optional>
#include <utility>

#include "pg/fwd.hpp"

struct Const;

namespace kept::query {

// The function that an operator or a call runs, and its arguments. InvalidOid for any other node.
std::pair<Oid, const List*> callIn(const Node* node);

// Whether it is built in and reads nothing, as 7 * interval '1 day'.
bool isFixed(const Node* node);
// Null unless it is fixed and has a value.
const Const* fixedValueOf(const Node* node);
// Null too if a setting could change it, for what every process must agree on.
const Const* constantOf(const Node* node);

// The DTK_ code of a field of extract or date_trunc, in any of its spellings.
std::optional<int> timeUnitOf(const Node* name);
bool isUnderAMinute(int unit);

}  // namespace kept::query
