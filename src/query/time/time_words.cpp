#include "query/time/time_words.hpp"

#include <array>
#include <string_view>

#include "pg/values/printing.hpp"
#include "pg/values/type_parts.hpp"
#include "query/make.hpp"
#include "query/time/clock.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

constexpr std::array<std::string_view, 4> kWords{"now", "today", "tomorrow", "yesterday"};  // as TimeWord

bool isDateOrTime(Oid type) {
  return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == TIMEOID ||
         type == TIMETZOID;
}

std::string inLowerCase(std::string text) {
  for (char& letter : text) letter = static_cast<char>(pg_ascii_tolower(static_cast<unsigned char>(letter)));
  return text;
}

// In lower case. Empty for any other node.
std::string textOfLiteral(const Node* node) {
  const auto* literal = pg::as<Const>(node);
  if (!IsA(node, Const) || literal->constisnull) return "";
  return inLowerCase(pg::printValue(literal->consttype, literal->constvalue));
}

// The text that the node reads as another type, or null.
const void* textCastBy(const Node* node) {
  if (IsA(node, CoerceViaIO)) return pg::as<CoerceViaIO>(node)->arg;
  if (!IsA(node, ArrayCoerceExpr)) return nullptr;
  const auto* cast = pg::as<ArrayCoerceExpr>(node);
  const auto reads_text = [](Node* part, int /*depth*/) { return IsA(part, CoerceViaIO); };
  return pg::contains(cast->elemexpr, reads_text) ? cast->arg : nullptr;
}

}  // namespace

bool holdsTimeWord(std::string text) {
  constexpr const char* kLetters = "abcdefghijklmnopqrstuvwxyz";
  text = inLowerCase(std::move(text));
  for (std::size_t start = text.find_first_of(kLetters); start != std::string::npos;) {
    const std::size_t end = text.find_first_not_of(kLetters, start);
    if (std::ranges::count(kWords, std::string_view(text).substr(start, end - start)) > 0) return true;
    start = text.find_first_of(kLetters, end);
  }
  return false;
}

bool holdsTimes(Oid type) { return pg::containsType(type, &isDateOrTime); }

std::optional<TimeWord> asTimeWordCast(const Node* node) {
  if (!IsA(node, CoerceViaIO) || !isDateOrTime(typeOf(node))) return std::nullopt;
  const Node* argument = withoutRelabels(pg::as<CoerceViaIO>(node)->arg);
  const auto* word = std::ranges::find(kWords, textOfLiteral(argument));
  const bool has_date = typeOf(node) != TIMEOID && typeOf(node) != TIMETZOID;
  if (word == kWords.end() || (word != kWords.begin() && !has_date)) return std::nullopt;
  return static_cast<TimeWord>(word - kWords.begin());
}

bool castsTimeWord(const Node* node) {
  const void* text = textCastBy(node);
  if (text == nullptr || !holdsTimes(typeOf(node))) return false;
  bool found = false;
  pg::walk(text, [&](Node* part, int /*depth*/) {
    found = found || holdsTimeWord(textOfLiteral(part));
    // What is only compared does not get into the text, and a cast within is judged by itself.
    return !isCondition(part) && !asTimeWordCast(part);
  });
  return found;
}

}  // namespace kept::query
