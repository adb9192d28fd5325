// Reads and writes the little JSON that labels and options hold, through PostgreSQL's jsonb.
#pragma once

#include <string>
#include <vector>

#include "algebra/function_ref.hpp"
#include "pg/fwd.hpp"

struct JsonbValue;

namespace kept::catalog {

// A value in the current memory context. Each accessor raises for a value of another kind.
class Json {
 public:
  static Json parse(const std::string& text);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] int integer() const;
  [[nodiscard]] std::vector<Json> items() const;
  [[nodiscard]] std::vector<std::pair<std::string, Json>> members() const;

  // Passes each member to the reader of its name. One that has none is refused, as no member of `what`.
  using Readers = std::initializer_list<std::pair<std::string_view, FunctionRef<void(const Json&)>>>;
  void read(const std::string& what, Readers readers) const;

 private:
  Json(JsonbValue* value, std::string name) : value_(value), name_(std::move(name)) {}
  void expect(bool satisfied, const char* kind) const;
  [[nodiscard]] std::vector<JsonbValue*> children() const;

  JsonbValue* value_;
  std::string name_;  // for messages
};

Datum jsonbDatum(const std::string& json);
std::string jsonText(const std::string& text);
std::string jsonTexts(const std::vector<std::string>& texts);
std::string jsonArray(const std::vector<std::string>& values);
std::string jsonObject(const std::vector<std::pair<std::string, std::string>>& members);

}  // namespace kept::catalog
