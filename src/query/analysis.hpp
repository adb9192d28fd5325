// The keys and non-null columns that can be proved of a query, from its sources' present constraints.
#pragma once

#include <string>
#include <vector>

#include "algebra/plan.hpp"
#include "pg/fwd.hpp"
#include "query/expressions.hpp"

namespace kept::query {

// A catalog object that a proof rests on.
struct Premise {
  std::string identity{};     // equal for the same object in a later analysis
  std::string description{};  // as in: primary key "orders_pkey" of table orders
};

struct ProvedKey {
  std::vector<int> columns{};  // output positions from 1, ascending; none if there is at most one row
  std::string derivation{};    // why it holds, in words
  std::vector<Premise> premises{};
};

// A key means that no two rows are equal on its columns, by each column's default equality and its
// collation, with nulls equal to each other: what a UNIQUE NULLS NOT DISTINCT index would check.
struct Analysis {
  std::vector<ProvedKey> keys{};  // minimal, the most natural first
  std::vector<bool> not_null{};   // for each output
};

// Takes an analyzed query whose views are not yet expanded, and locks what it reads.
Analysis analyze(const Query* query);

// Of a view's stored query, as its owner.
Analysis analyzeView(Oid view);

// The proof that these outputs contain a key, which may be one that `analyze` leaves unlisted.
std::optional<ProvedKey> confirmKey(const Query* query, const std::vector<int>& columns);

// Whether a proof could still rest on the premise with this identity.
bool stillHolds(const std::string& premise);

}  // namespace kept::query
