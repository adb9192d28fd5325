#include "query/analysis.hpp"

#include <algorithm>

#include "catalog/declaration/declaration.hpp"
#include "keys/inference.hpp"
#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "query/expand.hpp"
#include "query/functions/write_out.hpp"
#include "query/keys/facts.hpp"
#include "query/keys/types.hpp"
#include "query/translate/translate.hpp"

namespace kept::query {
namespace {

class Analyzer {
 public:
  Analyzer(const Query* query, OfferedKeys& offered)
      : facts_(expressions_, offered, CatalogFacts::InferredKeys::Use),
        inference_(expressions_, facts_),
        plan_(translate(writeOut(query).query, expressions_, Purpose::Analysis)) {}

  // Only over columns that an index can hold.
  std::vector<ProvedKey> keys() {
    algebra::Columns sortable;
    for (const ColumnId column : plan_->columns) {
      const ColumnType& type = expressions_.typeOf(column);
      if (Comparison(type.type, type.collation).sortable()) sortable.push_back(column);
    }
    std::vector<ProvedKey> proved;
    for (const keys::InferredKey& key : inference_.keysWithin(plan_, sortable)) {
      proved.push_back(provedKey(key, allPositions()));
    }
    return proved;
  }

  std::vector<bool> notNull() {
    const algebra::ColumnSet columns = inference_.notNull(plan_);
    std::vector<bool> not_null;
    for (const ColumnId column : plan_->columns) not_null.push_back(columns.contains(column));
    return not_null;
  }

  std::optional<ProvedKey> confirm(const std::vector<int>& positions) {
    algebra::Columns columns;
    for (const int position : positions) columns.push_back(plan_->columns.at(position - 1));
    const auto key = inference_.keyWithin(plan_, columns);
    return key ? std::optional(provedKey(*key, positions)) : std::nullopt;
  }

 private:
  [[nodiscard]] std::vector<int> allPositions() const {
    std::vector<int> positions;
    while (positions.size() < plan_->columns.size())
      positions.push_back(static_cast<int>(positions.size()) + 1);
    return positions;
  }

  [[nodiscard]] ProvedKey provedKey(const keys::InferredKey& key, const std::vector<int>& positions) const {
    ProvedKey proved;
    for (const ColumnId column : key.columns) {
      proved.columns.push_back(*std::ranges::find_if(
          positions, [&](int position) { return plan_->columns[position - 1] == column; }));
    }
    std::ranges::sort(proved.columns);
    std::vector<std::string> steps;
    for (const auto& reason : key.proof) {
      steps.push_back(reason->text);
      if (!reason->premise.empty()) proved.premises.push_back({reason->premise, reason->text});
    }
    proved.derivation = steps.empty() ? "the query gives at most one row" : pg::join(steps, "; ");
    return proved;
  }

  Expressions expressions_;
  CatalogFacts facts_;
  keys::Inference inference_;
  algebra::PlanPtr plan_;
};

// A unique index alone is not enough: it stays unique until the view's worker hears of the loss.
std::vector<ProvedKey> trustedKeys(Oid view, const catalog::Declaration& declaration, OfferedKeys& offered) {
  std::vector<ProvedKey> trusted;
  std::optional<Analyzer> analyzer;
  for (const catalog::DeclaredKey& key : declaration.keys) {
    if (!hasUniqueIndex(view, key.columns, AsOf::LatestRows)) continue;
    if (!declaration.enforce_keys) {
      if (!analyzer) analyzer.emplace(storedQuery(view), offered);
      if (!analyzer->confirm(key.columns)) continue;
    }
    trusted.push_back({.columns = key.columns});
  }
  return trusted;
}

}  // namespace

const std::vector<ProvedKey>& keysOfferedBy(Oid view, OfferedKeys& offered) {
  pg::checkStackDepth();
  const auto [entry, is_new] = offered.try_emplace(view);
  const auto declaration = is_new ? catalog::readDeclaration(view) : std::nullopt;
  if (declaration) {
    entry->second = declaration->declared ? trustedKeys(view, *declaration, offered)
                                          : Analyzer(storedQuery(view), offered).keys();
  }
  return entry->second;
}

Analysis analyze(const Query* query) {
  OfferedKeys offered;
  Analyzer analyzer(query, offered);
  return {analyzer.keys(), analyzer.notNull()};
}

Analysis analyzeView(Oid view) {
  const pg::AsRole owner(pg::relationOwner(view));
  return analyze(storedQuery(view));
}

std::optional<ProvedKey> confirmKey(const Query* query, const std::vector<int>& columns) {
  OfferedKeys offered;
  return Analyzer(query, offered).confirm(columns);
}

}  // namespace kept::query
