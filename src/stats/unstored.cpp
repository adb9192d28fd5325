#include "stats/unstored.hpp"

#include "pg/names.hpp"
#include "store/view_rows.hpp"

#include "pg/postgres.hpp"

namespace kept::stats {

bool hasUnstoredStatistics(const catalog::Declaration& declaration) {
  return declaration.maintain == catalog::Maintain::Immediate && declaration.fields.partition_by.empty();
}

bool hasUnstoredStatistics(Oid view) {
  const auto declaration = catalog::readDeclaration(view);
  return declaration && hasUnstoredStatistics(*declaration) && pg::isPopulated(view);
}

std::uint64_t hashOfRows(Oid view) {
  const RowFormat format(typesOf(pg::OpenRelation(view, AccessShareLock)->rd_att));
  std::uint64_t sum = 0;
  store::forEachRowOf(view, [&](Row row) {
    const std::uint64_t hash = format.hash(row, format.allColumns());
    sum += combineHashes(combineHashes(hash, 1), 1);
  });
  return sum;
}

}  // namespace kept::stats
