// A view's table of field ids, as its label holds it.
//
//   "fields": {"last": 3, "partition_by": [3],
//              "list": [{"id": 1, "expression": "$1"}, {"id": 2, "expression": "$2"},
//                       {"id": 3, "expression": "kept.bucket(16, $1)"}]}
//
// An expression calls the view's n-th column $n, so that no rename touches it.
#pragma once

#include <string>
#include <vector>

namespace kept::catalog {

class Json;

struct Field {
  int id = 0;
  std::string expression{};
  std::string collation{};  // as SQL names it; empty for the expression's own
  bool requested = false;   // by kept.add_field or an index, so it stays when kept.partition_by changes

  [[nodiscard]] int column() const;  // the stored column that the field is, from 1; or else 0
  bool operator==(const Field&) const = default;
};

// Empty until a view needs more than its columns, which then have the ids 1, 2, ...
struct Fields {
  std::vector<Field> list{};
  std::vector<int> partition_by{};  // ids
  int last_id = 0;

  // Gives the next ids to the columns that have none.
  void addColumns(std::size_t count);
  // The field that equals this one, which is added if there is none.
  Field& findOrAdd(const std::string& expression, const std::string& collation);
  [[nodiscard]] bool partitionsBy(int id) const;
  bool operator==(const Fields&) const = default;
};

std::string encodeFields(const Fields& fields);
Fields decodeFields(const Json& object);

}  // namespace kept::catalog
