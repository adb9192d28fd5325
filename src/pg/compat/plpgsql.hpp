// The SQL inside a PL/pgSQL function, as that language's own compiler finds it.
#pragma once

#include <string>
#include <vector>

#include "pg/fwd.hpp"

namespace kept::pg {

struct EmbeddedSql {
  enum class Use {
    Value,
    Effect,     // PERFORM or RAISE: what it gives reaches no result
    Statement,  // what it gives is the text for an EXECUTE
  };

  std::string text;
  int parse_mode;
  Use use;
};

struct PlpgsqlBody {
  std::vector<EmbeddedSql> sql;
  std::vector<Oid> variable_types;
};

bool isPlpgsql(Oid function);

// Raises if the body does not compile under the present search_path.
PlpgsqlBody plpgsqlBodyOf(Oid function);

}  // namespace kept::pg
