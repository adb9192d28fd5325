// What inference needs to know of tables, types and expressions. PostgreSQL supplies it in query/,
// and the unit tests supply their own. Every default below claims nothing.
//
// Two values *agree* if both are null, or equal by their type's default equality and their collation.
// Values that agree may still be stored differently, as 1.0 and 1.00 are.
#pragma once

#include <string>

#include "algebra/plan.hpp"

namespace kept::keys {

using algebra::ColumnId;
using algebra::Expr;
using algebra::Exprs;

// One step of a proof.
struct Reason {
  std::string text{};
  std::string premise{};  // identifies the catalog object that the step rests on, if there is one
};

// No two of a table's rows that satisfy `predicate` agree on all `parts`.
struct TableKey {
  Exprs parts{};
  Exprs predicate{};
  bool nulls_distinct = true;  // says nothing of rows with a null part
  Reason reason{};
};

struct TableFacts {
  std::vector<TableKey> keys{};  // over the scan's columns
  std::vector<std::pair<ColumnId, Reason>> not_null{};
};

// The top node of an expression. Unless it is volatile, its value follows from its arguments.
struct Shape {
  enum class Kind {
    Call,
    Literal,
    Coalesce,  // the first of its arguments that is not null, or at any rate one of those
    And,
    Or,
    Equal,        // true exactly if both arguments agree and are not null
    NotDistinct,  // true only if both arguments agree
    IsNull,
    IsNotNull,  // true only if its argument is not null
    AtMostOne,  // an integer <= 1
  } kind = Kind::Call;
  Exprs arguments{};
  std::string operation{};  // the same only for the same function of the arguments; may be empty
  std::size_t strict = 0;   // the value is null if one of this many leading arguments is
  std::optional<std::size_t> not_null_given{};  // it is not null if this many leading arguments are not
  bool injective = false;                       // where the values agree, so do the arguments
  bool congruent = false;                       // where the arguments agree, so do the values
};

// The operation of a COALESCE whose value compares as its arguments do.
inline constexpr const char* kCoalesce = "coalesce";

// A call of an aggregate or window function.
struct CallFacts {
  enum class Kind { Other, AnyOf, RowNumber } kind = Kind::Other;
  bool never_null = false;
  std::optional<Exprs> not_null_given{};  // over one row or more, in which these are not null
};

class Facts {
 public:
  virtual ~Facts() = default;

  virtual TableFacts table(const algebra::Plan& scan) = 0;
  virtual Shape shape(Expr expr) = 0;
  virtual CallFacts call(Expr call) = 0;
  virtual bool isVolatile(Expr expr) = 0;
  // Whether values of this expression that agree are also stored alike.
  virtual bool isExact(Expr expr) = 0;
  // Whether values agree in the one column exactly when they do in the other.
  virtual bool comparesAlike(ColumnId first, ColumnId second) = 0;
  // Whether the key's groups are those of values that agree.
  virtual bool groupsByAgreement(const algebra::Key& key) = 0;
  // Whether two literals certainly disagree, as values of this column.
  virtual bool differ(Expr first, Expr second, ColumnId column) = 0;
  virtual bool implies(const Exprs& conditions, Expr predicate) = 0;
  virtual std::string describe(Expr expr) = 0;
};

}  // namespace kept::keys
