#include "sinks/widening.hpp"

#include "catalog/declaration/bindings.hpp"
#include "pg/names.hpp"
#include "sinks/backlog.hpp"

#include "pg/postgres.hpp"

namespace kept::sinks {

void Widening::prepare(const ColumnTypes& columns) {
  const catalog::Declaration declaration = catalog::requireDeclaration(view_);
  const ColumnTypes present = typesOf(pg::OpenRelation(view_, NoLock)->rd_att);
  for (const catalog::DeclaredSink& declared : declaration.sinks) {
    if (isForeign(declared) || markOf(view_, declared) || declared.columns.size() == columns.size()) continue;
    pg::call(LockRelationOid, catalog::boundRelation(declared.target), AccessShareLock);  // keeps its columns
    if (columnsToTake(declared, columns).empty()) continue;
    if (!watch_) watch_.emplace(std::vector{view_});
    const pg::AsRole owner(pg::relationOwner(view_), declaration.settings);
    const pg::UseSnapshot snapshot(watch_->snapshot());
    Rows keys({present.begin(), present.begin() + std::ssize(declared.columns)});
    const auto failure = pg::attempt([&] {
      addKeysWithValues(openSink(view_, declaration, declared), columnsToTake(declared, columns),
                        columnsToTake(declared, present), keys);
    });
    if (!failure) keys_.emplace(declared.name, std::move(keys));
  }
}

void Widening::catchUp() {
  if (!watch_) return;
  watch_->step();
  watch_->forEachChange(view_, [&](Row row, Weight /*weight*/, RowId /*id*/) {
    for (const auto& entry : keys_) entry.second.bag->add(row, -1);
  });
}

const Rows* Widening::doubtfulKeys(const std::string& sink) const {
  const auto found = keys_.find(sink);
  return found != keys_.end() ? &found->second : nullptr;
}

std::vector<std::string> columnsToTake(const catalog::DeclaredSink& sink, const ColumnTypes& columns) {
  const Oid target = catalog::boundRelation(sink.target);
  std::vector<std::string> names;
  for (std::size_t i = sink.columns.size(); i < columns.size(); ++i) {
    if (pg::call(get_attnum, target, columns[i].name.c_str()) <= 0) break;
    names.push_back(columns[i].name);
  }
  return names;
}

}  // namespace kept::sinks
