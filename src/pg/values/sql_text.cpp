#include "pg/values/sql_text.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "common/keywords.h"
#include "parser/parser.h"
#include "parser/scanner.h"
}

namespace kept::pg {
namespace {

// The scanner's own codes, which parser/scanner.h promises but does not define.
constexpr int kIdentifier = 258;
constexpr int kFirstKeyword = 275;

int positionOf(const std::string& text, std::size_t byte) {
  return call(pg_mbstrlen_with_len, text.c_str(), static_cast<int>(std::min(byte, text.size()))) + 1;
}

std::size_t byteAt(const std::string& text, int position) {
  return call(pg_mbcharcliplen, text.c_str(), static_cast<int>(text.size()), position - 1);
}

void pointAt(ErrorData* error, const std::string& text, int position) {
  error->cursorpos = 0;
  error->internalpos = position;
  error->internalquery = call(MemoryContextStrdup, error->assoc_context, text.c_str());
}

Token tokenOf(int code, const core_YYSTYPE& value, const std::string& text, std::size_t start) {
  Token token{.start = start, .end = text.size()};
  if (code < kIdentifier) token.symbol = static_cast<char>(code);
  if (code == kIdentifier) token.word = value.str;
  if (code >= kFirstKeyword) token.word = value.keyword;
  token.quoted = text[start] == '"';
  return token;
}

std::vector<Token> scan(const std::string& text) {
  auto* state = allocate<core_yy_extra_type>();
  core_yyscan_t scanner = call(scanner_init, text.c_str(), state, &ScanKeywords, &ScanKeywordTokens[0]);
  state->escape_string_warning = false;  // the parser will give it
  std::vector<Token> tokens;
  core_YYSTYPE value{};
  int start = 0;
  while (const int code = call(core_yylex, &value, &start, scanner)) {
    if (!tokens.empty()) tokens.back().end = start;
    tokens.push_back(tokenOf(code, value, text, start));
  }
  call(scanner_finish, scanner);
  return tokens;
}

}  // namespace

std::vector<Token> tokenize(const std::string& text) {
  std::vector<Token> tokens;
  pointingInto(text, [&] { tokens = scan(text); });
  std::vector<std::size_t> open;
  for (Token& token : tokens) {
    if (token.symbol == ')' && open.empty())
      syntaxError(text, token.start, "This parenthesis closes nothing.");
    if (token.symbol == ')') open.pop_back();
    token.depth = static_cast<int>(open.size());
    if (token.symbol == '(') open.push_back(token.start);
  }
  if (!open.empty()) syntaxError(text, open.back(), "This parenthesis is never closed.");
  return tokens;
}

void raiseAt(const std::string& text, std::size_t byte, Report report) {
  report.position = positionOf(text, byte);
  try {
    raise(report);
  } catch (const Error& error) {
    pointAt(error.data(), text, report.position);
    throw;
  }
}

void syntaxError(const std::string& text, std::size_t byte, const std::string& hint) {
  std::string place = "end of input";
  if (byte < text.size()) {
    const std::size_t end =
        strchr("(),;", text[byte]) != nullptr ? byte + 1 : text.find_first_of(" \t\r\n(),;", byte);
    place = "or near \"" + text.substr(byte, end - byte) + '"';
  }
  raiseAt(text, byte, {ERRCODE_SYNTAX_ERROR, "syntax error at " + place, "", hint});
}

void blank(std::string& text, std::size_t start, std::size_t end) {
  text.replace(start, end - start, end - start, ' ');
}

std::string bareList(const std::string& text) {
  std::vector<Token> tokens = tokenize(text);
  std::string list = text;
  const auto dropLast = [&](char symbol) {
    if (tokens.empty() || tokens.back().symbol != symbol) return;
    list[tokens.back().start] = ' ';
    tokens.pop_back();
  };
  dropLast(';');
  if (!tokens.empty() && tokens.front().symbol == '(' && std::ranges::count(tokens, 0, &Token::depth) == 2 &&
      tokens.back().symbol == ')') {
    list[tokens.front().start] = ' ';
    dropLast(')');
  }
  dropLast(',');
  return list;
}

List* parseEdited(const std::string& original, const std::string& edited, const std::string& prefix,
                  const std::string& suffix) {
  const std::string whole = prefix + edited + suffix;
  try {
    return call(raw_parser, copyText(whole), RAW_PARSE_DEFAULT);
  } catch (const Error& error) {
    if (error.data()->cursorpos == 0) throw;
    const std::size_t byte = std::max(byteAt(whole, error.data()->cursorpos), prefix.size()) - prefix.size();
    if (byte >= original.size() && error.code() == ERRCODE_SYNTAX_ERROR) syntaxError(original, byte);
    pointAt(error.data(), original, positionOf(original, byte));
    throw;
  }
}

void pointingInto(const std::string& text, FunctionRef<void()> body, std::size_t prefix_length) {
  try {
    body();
  } catch (const Error& error) {
    const int position = error.data()->cursorpos;
    if (position > 0) pointAt(error.data(), text, std::max(position - static_cast<int>(prefix_length), 1));
    throw;
  }
}

void withoutPositions(FunctionRef<void()> body) {
  try {
    body();
  } catch (const Error& error) {
    error.data()->cursorpos = 0;
    throw;
  }
}

void widening(const std::string& text, std::size_t start, std::size_t end, FunctionRef<void()> body) {
  try {
    body();
  } catch (const Error& error) {
    ErrorData* data = error.data();
    if (data->internalquery != nullptr && text.substr(start, end - start) == data->internalquery)
      pointAt(data, text, positionOf(text, start) + data->internalpos - 1);
    throw;
  }
}

}  // namespace kept::pg
