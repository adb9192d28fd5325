// Decodes a message into the text of its columns, whose types are those of Type::sqlType.
#pragma once

#include "kafka/avro/resolution.hpp"

namespace kept::avro {

struct Cell {
  bool null = true;
  std::string text{};
};

enum class Spread {
  Whole,   // one column
  Fields,  // one for each field of a record
  After,   // one for each field of the record in its field "after", as Debezium writes a change
};

// The record whose fields are the columns; null for Whole. Raises if the type has no such record.
const Type* recordOf(const Type& type, Spread spread);

class Decoder {
 public:
  Decoder(const Type& writer, const Type& reader, Spread spread);

  // Sets a cell for each column. Answers false, and sets none, if "after" is null.
  bool decode(std::string_view bytes, Cell* cells) const;

 private:
  Resolution resolution_;
  Spread spread_;
  std::vector<bool> as_json_;  // for each column
};

}  // namespace kept::avro
