// Values of row types, and arrays of them. Each function allocates in the current memory context.
#pragma once

#include <cstdint>

#include "pg/fwd.hpp"

struct ArrayType;

namespace kept {

// A dropped field is null.
struct RowFields {
  explicit RowFields(Datum row);

  Oid type;
  int number;  // of an anonymous record's description, which holds in this process alone
  TupleDescData* descriptor;
  Datum* values;
  bool* nulls;
};

struct ElementType {
  explicit ElementType(Oid type);

  Oid type;
  std::int16_t length = 0;
  bool by_value = false;
  char alignment = 0;
};

struct ArrayItems {
  explicit ArrayItems(Datum value);

  ArrayType* array;
  ElementType element;
  Datum* values = nullptr;
  bool* nulls = nullptr;
  int count = 0;
};

// The same value with no compressed field, and none of the header bits that say nothing of it.
Datum canonicalValue(Datum value, Oid type);

// The same for records that are equal. PostgreSQL hashes none whose fields it cannot know beforehand.
std::uint64_t hashOfFields(Datum record);

}  // namespace kept
