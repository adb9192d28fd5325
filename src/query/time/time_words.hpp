// A cast from text takes 'now', 'today', 'tomorrow' and 'yesterday' to mean the time at which it runs.
// PostgreSQL before 10 printed current_date as ('now'::text)::date, so many old definitions hold one.
#pragma once

#include <optional>
#include <string>

#include "pg/fwd.hpp"

namespace kept::query {

enum class TimeWord { Now, Today, Tomorrow, Yesterday };

bool holdsTimeWord(std::string text);

// Whether a value of the type has a date or a time in it.
bool holdsTimes(Oid type);

// For a cast of one such word alone to a date or a time.
std::optional<TimeWord> asTimeWordCast(const Node* node);

// Whether the node casts text in which the query puts such a word, to a type that holds a date or a time.
bool castsTimeWord(const Node* node);

}  // namespace kept::query
