#include "kafka/avro/json.hpp"

#include <algorithm>
#include <charconv>

#include "kafka/avro/error.hpp"

namespace kept::avro {
namespace {

constexpr int kDeepestJson = 4 * kDeepestNesting;  // a schema takes up to four levels for one of its values'

void appendCharacter(std::string& out, char32_t code) {
  if (code < 0x80) return out.push_back(static_cast<char>(code));
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>((0xFF80U >> more) | (code >> (6 * more)));
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
}

void appendEscape(std::string& out, char32_t unit) {
  out += "\\u";
  for (int shift = 12; shift >= 0; shift -= 4) out += "0123456789abcdef"[(unit >> shift) & 0xFU];
}

void appendAscii(std::string& out, std::string_view utf8) {
  out += '"';
  while (!utf8.empty()) {
    const char32_t code = takeCharacter(utf8);
    if (code >= 0x10000) {
      appendEscape(out, 0xD800 + ((code - 0x10000) >> 10U));
      appendEscape(out, 0xDC00 + (code & 0x3FFU));
    } else if (code < 0x20 || code >= 0x7F) {
      appendEscape(out, code);
    } else {
      if (code == '"' || code == '\\') out += '\\';
      out += static_cast<char>(code);
    }
  }
  out += '"';
}

void printJson(const Json& value, std::string& out) {
  if (value.is(Json::Kind::String)) return appendAscii(out, value.scalar);
  const bool object = value.is(Json::Kind::Object);
  if (!object && !value.is(Json::Kind::Array)) {
    out += value.is(Json::Kind::Null) ? "null" : value.scalar;
    return;
  }
  out += object ? '{' : '[';
  for (std::size_t i = 0; i < value.items.size(); ++i) {
    if (i > 0) out += ',';
    if (object) appendAscii(out, value.names[i]);
    if (object) out += ':';
    printJson(value.items[i], out);
  }
  out += object ? '}' : ']';
}

class JsonParser {
 public:
  explicit JsonParser(std::string_view text) : rest_(text), size_(text.size()) {}

  Json whole() {
    Json parsed = value(0);
    skipSpace();
    if (!rest_.empty()) fail();
    return parsed;
  }

 private:
  [[noreturn]] void fail() const {
    throw BadInput("invalid JSON at byte " + std::to_string(size_ - rest_.size()));
  }

  std::size_t skipAny(std::string_view letters) {
    const std::size_t count = std::min(rest_.find_first_not_of(letters), rest_.size());
    rest_.remove_prefix(count);
    return count;
  }
  void skipSpace() { skipAny(" \t\r\n"); }

  bool accept(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  bool acceptToken(std::string_view word) {
    skipSpace();
    return accept(word);
  }

  Json value(int depth) {
    if (depth > kDeepestJson)
      throw BadInput("JSON is nested more than " + std::to_string(kDeepestJson) + " deep");
    if (++values_ > kMostValues / 10) throw BadInput("JSON has too many values");
    if (acceptToken("null")) return {};
    if (accept("true")) return {Json::Kind::Boolean, "true"};
    if (accept("false")) return {Json::Kind::Boolean, "false"};
    if (accept("\"")) return Json::string(string());
    if (accept("[")) return container(Json::Kind::Array, "]", depth);
    if (accept("{")) return container(Json::Kind::Object, "}", depth);
    return number();
  }

  Json container(Json::Kind kind, std::string_view close, int depth) {
    Json result{kind};
    if (acceptToken(close)) return result;
    do {
      if (kind == Json::Kind::Object) {
        if (!acceptToken("\"")) fail();
        result.names.push_back(string());
        if (!acceptToken(":")) fail();
      }
      result.items.push_back(value(depth + 1));
    } while (acceptToken(","));
    if (!accept(close)) fail();
    return result;
  }

  Json number() {
    const std::string_view start = rest_;
    const auto digits = [&] {
      if (skipAny("0123456789") == 0) fail();
    };
    accept("-");
    if (!accept("0")) digits();
    if (accept(".")) digits();
    if (accept("e") || accept("E")) {
      if (!accept("+")) accept("-");
      digits();
    }
    return {Json::Kind::Number, std::string(start.substr(0, start.size() - rest_.size()))};
  }

  char32_t unit() {
    unsigned code = 0;
    if (rest_.size() < 4 || std::from_chars(rest_.data(), rest_.data() + 4, code, 16).ptr != rest_.data() + 4)
      fail();
    rest_.remove_prefix(4);
    return code;
  }

  char32_t escaped() {
    if (!accept("u")) {
      const std::size_t which =
          rest_.empty() ? std::string_view::npos : std::string_view("\"\\/bfnrt").find(rest_[0]);
      if (which == std::string_view::npos) fail();
      rest_.remove_prefix(1);
      return "\"\\/\b\f\n\r\t"[which];
    }
    const char32_t first = unit();
    if (first < 0xD800 || first > 0xDFFF) return first;
    const char32_t second = first < 0xDC00 && accept("\\u") ? unit() : 0;
    if (second < 0xDC00 || second > 0xDFFF) fail();
    return 0x10000 + ((first - 0xD800) << 10U) + (second - 0xDC00);
  }

  std::string string() {
    std::string text;
    while (!accept("\"")) {
      if (rest_.empty() || static_cast<unsigned char>(rest_[0]) < 0x20) fail();
      appendCharacter(text, accept("\\") ? escaped() : takeCharacter(rest_));
    }
    return text;
  }

  std::string_view rest_;
  std::size_t size_;
  std::size_t values_ = 0;
};

}  // namespace

Json Json::parse(std::string_view text) { return JsonParser(text).whole(); }

Json Json::object(std::initializer_list<std::pair<const char*, Json>> members) {
  Json made{Kind::Object};
  for (const auto& [name, value] : members) made.add(name, value);
  return made;
}

void Json::add(std::string name, Json value) {
  names.push_back(std::move(name));
  items.push_back(std::move(value));
}

const Json* Json::find(std::string_view name) const {
  const auto found = std::find(names.begin(), names.end(), name);
  return found == names.end() ? nullptr : &items[found - names.begin()];
}

const Json& Json::operator[](std::string_view name) const {
  static const Json none;
  const Json* found = find(name);
  return found != nullptr ? *found : none;
}

const std::string& Json::text() const {
  if (!is(Kind::String)) throw BadInput("expected a string, and found " + print().substr(0, 40));
  return scalar;
}

std::int64_t Json::integer() const {
  std::int64_t value = 0;
  const char* end = scalar.data() + scalar.size();
  const auto [stop, error] = std::from_chars(scalar.data(), end, value);
  if (!is(Kind::Number) || stop != end || error != std::errc())
    throw BadInput("expected an integer, and found " + print().substr(0, 40));
  return value;
}

std::string Json::print() const {
  std::string out;
  printJson(*this, out);
  return out;
}

void appendQuoted(std::string& out, std::string_view utf8) {
  out += '"';
  for (const char letter : utf8) {
    if (letter == '"' || letter == '\\') out += '\\';
    static_cast<unsigned char>(letter) < 0x20 ? appendEscape(out, letter) : out.push_back(letter);
  }
  out += '"';
}

char32_t takeCharacter(std::string_view& utf8) {
  const auto first = static_cast<unsigned char>(utf8[0]);
  const std::size_t more = first < 0x80 ? 0 : first < 0xE0 ? 1 : first < 0xF0 ? 2 : 3;
  bool valid = (first < 0x80 || (first >= 0xC2 && first <= 0xF4)) && more < utf8.size();
  char32_t code = more == 0 ? first : first & (0x3FU >> more);
  for (std::size_t i = 1; valid && i <= more; ++i) {
    const auto next = static_cast<unsigned char>(utf8[i]);
    valid = (next & 0xC0U) == 0x80;
    code = (code << 6U) | (next & 0x3FU);
  }
  constexpr char32_t kLeast[] = {0, 0x80, 0x800, 0x10000};
  if (!valid || code < kLeast[more] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
    throw BadInput("a string is not valid UTF-8");
  utf8.remove_prefix(more + 1);
  return code;
}

void requireText(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](char letter) { return static_cast<signed char>(letter) > 0; })) return;
  while (!bytes.empty()) {
    if (takeCharacter(bytes) == 0) throw BadInput("a string has a zero byte, which text cannot hold");
  }
}

}  // namespace kept::avro
