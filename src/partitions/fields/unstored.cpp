#include "partitions/fields/unstored.hpp"

#include "pg/names.hpp"
#include "store/view_rows.hpp"

#include "pg/postgres.hpp"

namespace kept::partitions {

bool hasUnstoredStatistics(const catalog::Declaration& declaration) {
  return declaration.maintain == catalog::Maintain::Immediate && declaration.fields.partition_by.empty();
}

bool hasUnstoredStatistics(Oid view) {
  const auto declaration = catalog::readDeclaration(view);
  return declaration && hasUnstoredStatistics(*declaration) && pg::isPopulated(view);
}

std::uint64_t hashOfRows(Oid view) {
  const store::RowFormat format(store::typesOf(pg::OpenRelation(view, AccessShareLock)->rd_att));
  std::uint64_t sum = 0;
  store::forEachRowOf(view, [&](store::Row row) {
    const std::uint64_t hash = format.hash(row, format.allColumns());
    sum += store::combineHashes(store::combineHashes(hash, 1), 1);
  });
  return sum;
}

}  // namespace kept::partitions
