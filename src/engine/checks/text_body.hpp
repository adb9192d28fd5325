// What a SQL or PL/pgSQL function whose body is text would use, with its names looked up as a call would
// look them up now. A statement whose types cannot be worked out is read by its names, each of which
// then stands for all of its overloads.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "pg/handles.hpp"

namespace kept::engine {

struct TextBody {
  struct Call {
    std::vector<Oid> candidates;
    std::string literal;  // its first argument, if that is one
    bool for_effect;      // its value is not used
  };

  std::vector<Query*> analyzed{};

  std::map<std::string, int> missing{};  // the errors for names that are not found, with their codes

  // Of the other statements.
  std::vector<Oid> relations{};
  std::vector<Call> calls{};
  std::vector<Oid> types{};        // of variables and casts
  std::vector<Node*> keywords{};   // current_date and its like, where the value is used
  bool names_the_time = false;     // as 'today'::date does
  bool parses_times = false;       // it may read a string as a date or a time
  bool runs_computed_sql = false;  // with EXECUTE
  bool runs_commands = false;      // other than queries
};

bool isMissingName(int error_code);

// Empty for a function in another language.
TextBody textBodyOf(Oid function);

// Those of its SET clauses that can change a result.
pg::Settings settingsOf(Oid function);

}  // namespace kept::engine
