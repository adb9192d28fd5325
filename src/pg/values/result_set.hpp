// The rows that a set-returning function gives.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "pg/fwd.hpp"

namespace kept::pg {

class ResultSet {
 public:
  explicit ResultSet(FunctionCallInfoBaseData* call);
  void add(std::initializer_list<std::optional<Datum>> row) const;

 private:
  FunctionCallInfoBaseData* call_;
};

std::optional<Datum> textOrNull(const std::string& text);  // null if it is empty

}  // namespace kept::pg
