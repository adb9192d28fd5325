// JSON for schemas and the registry's answers. It is read in threads, which cannot use PostgreSQL's parser.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kept::avro {

struct Json {
  enum class Kind { Null, Boolean, Number, String, Array, Object };

  Kind kind = Kind::Null;
  std::string scalar{};              // a string's UTF-8, or a number or a boolean as written
  std::vector<Json> items{};         // an array's, or an object's values
  std::vector<std::string> names{};  // an object's

  static Json parse(std::string_view text);
  static Json string(std::string text) { return {Kind::String, std::move(text)}; }
  static Json number(std::int64_t value) { return {Kind::Number, std::to_string(value)}; }
  static Json array(std::vector<Json> items = {}) { return {Kind::Array, "", std::move(items)}; }
  static Json object(std::initializer_list<std::pair<const char*, Json>> members = {});
  void add(std::string name, Json value);

  [[nodiscard]] bool is(Kind wanted) const { return kind == wanted; }
  [[nodiscard]] const Json* find(std::string_view name) const;
  [[nodiscard]] const Json& operator[](std::string_view name) const;  // null if there is none
  // These raise for another kind.
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] std::int64_t integer() const;

  [[nodiscard]] std::string print() const;  // in ASCII, which every database can hold
};

void appendQuoted(std::string& out, std::string_view utf8);

// Raises for bytes that are not UTF-8, and for the zero byte, which PostgreSQL's text cannot hold.
void requireText(std::string_view bytes);
// Takes the first character from the text, or raises.
char32_t takeCharacter(std::string_view& utf8);

}  // namespace kept::avro
