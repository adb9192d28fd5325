#include "engine/signature/watch.hpp"

#include "catalog/readers.hpp"
#include "pg/compat/functions.hpp"
#include "pg/handles.hpp"
#include "pg/hooks/invalidation.hpp"
#include "query/calls.hpp"
#include "row/packer.hpp"
#include "row/row_format.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_auth_members.h"
#include "catalog/pg_authid.h"
}

namespace kept::engine {
namespace {

enum class Question { Names, Casts, Labels, Rights };

bool watches_definitions = false;
std::set<std::uint32_t> watched_rows;
bool watches_text_search = false;
std::map<std::pair<Question, Oid>, std::uint64_t> first_answers;

std::uint64_t hashOfAnswer(const BodyNames& names) {
  Packer answer;
  for (const NamedObject& object : names.objects) answer << object.oid << object.schema << object.name;
  for (const Oid function : names.functions) answer << function;
  return hashOf(answer.bytes());
}

std::uint64_t hashOfAnswer(const std::vector<UserCast>& casts) {
  Packer answer;
  for (const UserCast& cast : casts) answer << cast.oid << cast.function;
  return hashOf(answer.bytes());
}

std::uint64_t hashOfAnswer(const std::map<Oid, std::string>& labels) {
  Packer answer;
  for (const auto& [oid, label] : labels) answer << oid << label;
  return hashOf(answer.bytes());
}

// Of the role and all that it is a member of.
std::uint64_t hashOfRights(Oid role) {
  Packer answer;
  std::vector<Oid> roles{role};
  for (std::size_t i = 0; i < roles.size(); ++i) {
    if (const pg::CachedRow row(AUTHOID, roles[i]); row) {
      const auto* form = row.form<FormData_pg_authid>();
      answer << std::string_view(NameStr(form->rolname)) << form->rolsuper << form->rolinherit
             << form->rolbypassrls;
    }
    pg::forEachCachedRow(AUTHMEMMEMROLE, roles[i], [&](const void* row) {
      const auto* grant = pg::as<FormData_pg_auth_members>(row);
      answer << grant->roleid << pg::optionsOfMembership(row);
      if (std::ranges::count(roles, grant->roleid) == 0) roles.push_back(grant->roleid);
    });
  }
  return hashOf(answer.bytes());
}

std::uint64_t askAgain(Question question, Oid object) {
  switch (question) {
    case Question::Names:
      return pg::CachedRow(PROCOID, object) && query::hasTextBody(object)
                 ? hashOfAnswer(namesInBodyOf(object))
                 : 0;
    case Question::Casts:
      return hashOfAnswer(userCasts());
    case Question::Labels:
      return hashOfAnswer(catalog::labelsOfEnum(object));
    case Question::Rights:
      return hashOfRights(object);
  }
  return 0;
}

void noteAnswer(Question question, Oid object, FunctionRef<std::uint64_t()> answer) {
  if (watches_definitions && !first_answers.contains({question, object}))
    first_answers.emplace(std::pair(question, object), answer());
}

// Types and schemas change with every temporary table.
std::optional<Concern> concernOf(int cache, std::uint32_t row) {
  if (row == 0 || watched_rows.contains(row)) return Concern::Certain;
  if (cache == TYPENAMENSP || cache == NAMESPACENAME) return Concern::Failures;
  if (cache == TYPEOID || cache == NAMESPACEOID || cache == DATABASEOID) return std::nullopt;
  const bool of_text_search = cache == TSCONFIGOID || cache == TSCONFIGMAP || cache == TSDICTOID;
  return of_text_search && watches_text_search ? Concern::Certain : Concern::Possible;
}

}  // namespace

void watchDefinitions(void (*on_change)(Concern) noexcept) {
  watches_definitions = true;
  pg::onCatalogChange(
      {PROCOID, AGGFNOID, OPEROID, ENUMOID, TYPEOID, TYPENAMENSP, NAMESPACEOID, NAMESPACENAME, AUTHOID,
       AUTHMEMROLEMEM, DATABASEOID, COLLOID, CASTSOURCETARGET, TSCONFIGOID, TSCONFIGMAP, TSDICTOID},
      [on_change](int cache, std::uint32_t row) {
        if (const std::optional<Concern> concern = concernOf(cache, row)) on_change(*concern);
      });
  watchRow(DATABASEOID, MyDatabaseId);
}

void watchRow(int cache, Oid object) {
  watchRowHash(pg::guard([&] { return GetSysCacheHashValue1(cache, ObjectIdGetDatum(object)); }));
}

void watchRowHash(std::uint32_t hash) {
  if (watches_definitions) watched_rows.insert(hash);
}

void watchTextSearch() { watches_text_search = true; }

void noteNames(Oid function, const BodyNames& names) {
  watchTextSearch();  // a body may name a dictionary
  noteAnswer(Question::Names, function, [&] { return hashOfAnswer(names); });
}

void noteCasts(const std::vector<UserCast>& casts) {
  noteAnswer(Question::Casts, InvalidOid, [&] { return hashOfAnswer(casts); });
}

void noteLabels(Oid type, const std::map<Oid, std::string>& labels) {
  noteAnswer(Question::Labels, type, [&] { return hashOfAnswer(labels); });
}

void noteRights(Oid role) {
  noteAnswer(Question::Rights, role, [&] { return hashOfRights(role); });
}

bool anyAnswerChanged() {
  return std::ranges::any_of(first_answers, [](const auto& entry) {
    return askAgain(entry.first.first, entry.first.second) != entry.second;
  });
}

void forgetAnswers() { first_answers.clear(); }

}  // namespace kept::engine
