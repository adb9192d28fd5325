// SQL that a user passed as a string: its tokens and statements, from PostgreSQL's own scanner and
// parser, with errors that point into that string.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "pg/error.hpp"

namespace kept::pg {

struct Token {
  std::size_t start = 0;  // in bytes
  std::size_t end = 0;    // where the next one starts
  char symbol = 0;        // for punctuation
  std::string word{};     // for a keyword or an identifier, as PostgreSQL folds it
  bool quoted = false;
  int depth = 0;  // of the parentheses around it; a parenthesis counts as outside its own pair

  [[nodiscard]] bool is(const char* keyword) const { return !quoted && word == keyword; }
};

// Raises for unbalanced parentheses.
std::vector<Token> tokenize(const std::string& text);

[[noreturn]] void raiseAt(const std::string& text, std::size_t byte, Report report);
[[noreturn]] void syntaxError(const std::string& text, std::size_t byte, const std::string& hint = "");

// Overwrites bytes with spaces, so that all others stay in their places.
void blank(std::string& text, std::size_t start, std::size_t end);

// The text without what people put around a list: parentheses, and a last comma or semicolon.
std::string bareList(const std::string& text);

// Parses `prefix + edited + suffix`, where `edited` is `original` with some bytes blanked.
// The nodes' locations count the prefix; an error's position is one in `original`.
List* parseEdited(const std::string& original, const std::string& edited, const std::string& prefix = "",
                  const std::string& suffix = "");

// Runs `body`, whose errors have positions in `prefix + text`, and makes them point into `text`.
void pointingInto(const std::string& text, FunctionRef<void()> body, std::size_t prefix_length = 0);

// Runs `body` on a text of the extension's own. A position in its errors would point into the user's
// statement.
void withoutPositions(FunctionRef<void()> body);

// Runs `body`, and makes errors that point into a part of `text` point into all of it.
void widening(const std::string& text, std::size_t start, std::size_t end, FunctionRef<void()> body);

}  // namespace kept::pg
