// Gives a query's outputs their declared types.
#pragma once

#include <optional>

#include "catalog/columns.hpp"

namespace kept::ddl {

// An analyzed query whose outputs have these types: `query` if they do already, or else a query
// that selects casts from it. Raises where a cast is not implicit, or would round.
Query* castOutputs(Query* query, const ColumnTypes& declared, const std::string& view_name);

// Gives such a query the calls of kept.check_name that 0.1.0 left out. Answers whether it lacked any.
bool addNameChecks(Query* stored);

// A copy without the calls of kept.check_length and kept.check_name, or null if it has none.
Query* withoutLengthChecks(const Query* stored);

// What a type's length, scale or precision does to the values that are cast to it. Each looks
// through domains and arrays.
bool wouldRound(const ColumnType& from, const ColumnType& to);

bool mayCutName(const ColumnType& from, const ColumnType& to);

struct LengthLimit {
  Oid type = 0;  // varchar, bpchar, bit or varbit, or an array of one
  int length = 0;
};

// The arguments for kept.check_length, if the cast could cut or pad a value.
std::optional<LengthLimit> lengthToCheck(const ColumnType& from, const ColumnType& to);

}  // namespace kept::ddl
