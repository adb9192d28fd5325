#include "query/upstream.hpp"

#include "catalog/declaration/bindings.hpp"
#include "catalog/families.hpp"
#include "query/expand.hpp"
#include "query/functions/write_out.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

class Upstream {
 public:
  Upstream() {
    for (const auto& [view, sink] : catalog::allSinks()) {
      const Oid target = catalog::boundRelation(sink.target);
      if (!OidIsValid(target)) continue;
      for (const Oid table : catalog::familyOf(target, NoLock)) sinks_.emplace_back(view, table);
    }
  }

  void addQuery(const Query* query) {
    std::set<Oid> sources = hasSqlCall(query) ? writeOut(query).named.relations : std::set<Oid>();
    for (const RangeTblEntry* source : sourcesIn(query)) sources.insert(source->relid);
    for (const Oid source : sources) {
      for (const Oid relation : catalog::familyOf(source, NoLock)) addRelation(relation);
    }
  }

  std::set<Oid> found;

 private:
  void addRelation(Oid relation) {
    pg::checkStackDepth();
    if (!found.insert(relation).second) return;
    const char kind = pg::call(get_rel_relkind, relation);
    if (kind == RELKIND_VIEW || kind == RELKIND_MATVIEW) addQuery(storedQuery(relation));
    for (const auto& [view, table] : sinks_) {
      if (table == relation) addRelation(view);
    }
  }

  std::vector<std::pair<Oid, Oid>> sinks_;
};

}  // namespace

std::set<Oid> upstreamOf(const Query* query) {
  Upstream upstream;
  upstream.addQuery(query);
  return std::move(upstream.found);
}

}  // namespace kept::query
