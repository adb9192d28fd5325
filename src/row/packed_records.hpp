// A value of a row type, or an array of them, as bytes that are alike in every process and on every server.
//
// The value's own bytes are not. An anonymous record names its fields by a number that holds in one process
// alone, and a row's header differs between releases. A state stores these bytes for a further reason: a
// column of a table's row type would forbid most ALTERs of that table.
#pragma once

#include <string>
#include <string_view>

#include "pg/fwd.hpp"

namespace kept {

// Both allocate in the current memory context.
std::string packRecords(Datum value, Oid type);
Datum unpackRecords(std::string_view packed);

}  // namespace kept
