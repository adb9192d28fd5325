// The SQL inside a PL/pgSQL function, as that language's own compiler finds it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "pg/fwd.hpp"

namespace kept::pg {

struct EmbeddedSql {
  enum class Use {
    Value,
    Effect,     // PERFORM or RAISE, where what it gives can reach no result
    Statement,  // what it gives is the text for an EXECUTE
  };

  std::string text;
  int parse_mode;
  Use use;
  Oid target = 0;  // the type that its value is assigned to; `record` where that is not known
};

struct PlpgsqlBody {
  std::vector<EmbeddedSql> sql;
  std::multimap<std::string, Oid> variables;  // with their types; an argument is also there as $n
};

bool isPlpgsql(Oid function);

// Raises if the body does not compile under the present search_path.
PlpgsqlBody plpgsqlBodyOf(Oid function);

}  // namespace kept::pg
