#include "immediate/limits.hpp"

#include "catalog/readers.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::immediate {
namespace {

bool isDeclaredImmediate(Oid relation) {
  const auto declaration = catalog::readDeclaration(relation);
  return declaration && declaration->maintain.isKeptByWriters();
}

void checkSource(Oid source, Oid owner, const std::string& subject) {
  const std::string name = pg::quotedRelationName(source);
  if (pg::call(get_rel_relkind, source) == RELKIND_MATVIEW && !isDeclaredImmediate(source)) {
    pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED, subject + " cannot be immediate and read " + name,
               "An immediate view reads only tables and other immediate views.",
               "Set kept.maintain = 'immediate' on " + name + " too, or use 'async' or 'manual' here."});
  }
  if (pg::call(pg_class_aclcheck, source, owner, ACL_TRIGGER) == ACLCHECK_OK) return;
  pg::raise({ERRCODE_INSUFFICIENT_PRIVILEGE,
             "permission denied to keep " + subject + " by triggers on " + name,
             "The owner of an immediate view needs the TRIGGER privilege on its sources.",
             "Run GRANT TRIGGER ON " + pg::qualifiedRelationName(source) + " TO " +
                 pg::quoteIdentifier(pg::call(GetUserNameFromId, owner, false)) +
                 "; or set kept.maintain = 'async'."});
}

}  // namespace

void checkSources(const engine::Program& program, const std::string& view_name) {
  const std::string subject = "materialized view \"" + view_name + '"';

  for (const engine::Source& source : program.sources()) checkSource(source.relation, program.owner, subject);
}

bool isMaintained(Oid relation) { return isDeclaredImmediate(relation) && pg::isPopulated(relation); }

bool wasMaintained(const catalog::Progress& progress) {
  return progress.state != catalog::State::Unpopulated && progress.signature != 0 && progress.lsn == 0;
}

std::vector<Oid> dependentsOf(Oid view) {
  std::vector<Oid> readers = catalog::materializedReaders({view});
  std::erase_if(readers, [](Oid reader) { return !isMaintained(reader); });
  return readers;
}

void refuseIfBuiltOn(Oid view) {
  const std::vector<Oid> dependents = dependentsOf(view);
  if (dependents.empty()) return;
  const std::string dependent = pg::quotedRelationName(dependents.front());
  pg::raise({ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
             "materialized view " + pg::quotedRelationName(view) + " must stay immediate",
             "Immediate view " + dependent + " is built on it.",
             "Change kept.maintain of " + dependent + " first."});
}

}  // namespace kept::immediate
