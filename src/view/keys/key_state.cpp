#include "view/keys/key_state.hpp"

#include "catalog/columns.hpp"
#include "catalog/declaration/json.hpp"
#include "catalog/tables/system_table.hpp"
#include "pg/names.hpp"
#include "query/expand.hpp"
#include "query/keys/tables.hpp"

#include "pg/postgres.hpp"

namespace kept::view {
namespace {

constexpr const char* kKeyTable = "key_ledger";
enum KeyTableColumn { kView, kKey, kDerivation, kPremises, kSince, kReason, kVersion, kReliedOn };

std::string identityOf(const catalog::DeclaredKey& key) {
  std::vector<std::string> numbers;
  for (const int number : catalog::asSet(key.columns)) numbers.push_back(std::to_string(number));
  return pg::join(numbers, " ");
}

KeyRecord recordOf(const catalog::SystemRow& row) {
  const std::optional<Datum>& since = row[kSince];
  return {catalog::textOf(row[kDerivation]),
          catalog::textOf(row[kPremises]),
          since ? std::optional(DatumGetTimestampTz(*since)) : std::nullopt,
          catalog::textOf(row[kReason]),
          catalog::textOf(row[kVersion]),
          DatumGetBool(row[kReliedOn].value_or(0))};
}

catalog::SystemRow rowOf(Oid view, const KeyState& state) {
  const KeyRecord& record = state.record;
  return {ObjectIdGetDatum(view),
          catalog::textDatum(identityOf(state.key)),
          catalog::textDatum(record.derivation),
          catalog::textDatum(record.premises),
          record.since ? std::optional(TimestampTzGetDatum(*record.since)) : std::nullopt,
          catalog::textDatum(record.reason),
          catalog::textDatum(record.version),
          BoolGetDatum(record.relied_on)};
}

std::string encodePremises(const std::vector<query::Premise>& premises) {
  std::vector<std::pair<std::string, std::string>> members;
  members.reserve(premises.size());
  for (const query::Premise& premise : premises)
    members.emplace_back(premise.identity, catalog::jsonText(premise.description));
  return catalog::jsonObject(members);
}

std::string reasonForLoss(const KeyRecord& record) {
  if (record.derivation.empty()) return "the sources' present constraints do not imply it";
  std::vector<std::string> gone;
  std::string obstacle;
  for (const auto& [identity, description] : catalog::Json::parse(record.premises).members()) {
    if (query::stillHolds(identity)) continue;
    gone.push_back(description.text());
    if (obstacle.empty()) obstacle = query::obstacleTo(identity);
  }
  if (gone.empty()) return "its proof no longer applies: " + record.derivation;
  return "it rested on " + pg::join(gone, " and ") + ", which no longer " +
         (gone.size() > 1 ? "hold" : "holds") + (obstacle.empty() ? "" : ": " + obstacle);
}

}  // namespace

KeyRecord KeyState::trustedRecord() const {
  return proof ? KeyRecord{proof->derivation, encodePremises(proof->premises)} : KeyRecord{};
}

KeyRecord KeyState::lostRecord() const {
  KeyRecord lost = record;
  if (lost.since) return lost;
  lost.since = GetCurrentTransactionStartTimestamp();
  lost.reason = reasonForLoss(record);
  lost.version = "pg_kept " PG_KEPT_VERSION ", PostgreSQL ";
  lost.version += pg::call(GetConfigOption, "server_version", false, false);
  return lost;
}

std::vector<KeyState> recordedKeys(Oid view) {
  const std::optional<catalog::Declaration> declaration = catalog::readDeclaration(view);
  if (!declaration || declaration->keys.empty()) return {};
  const std::vector<catalog::SystemRow> rows = catalog::SystemTable(kKeyTable).find(view);
  std::vector<KeyState> states;
  for (const catalog::DeclaredKey& key : declaration->keys) {
    KeyState& state = states.emplace_back(KeyState{key, declaration->enforce_keys});
    for (const catalog::SystemRow& row : rows) {
      if (catalog::textOf(row[kKey]) == identityOf(key)) state.record = recordOf(row);
    }
  }
  return states;
}

std::vector<KeyState> inspectKeys(Oid view) {
  pg::call(LockRelationOid, view, AccessShareLock);
  std::vector<KeyState> states = recordedKeys(view);
  if (states.empty()) return states;
  // Analysis may evaluate the owner's functions.
  const pg::AsRole owner(pg::relationOwner(view), catalog::requireDeclaration(view).settings);
  const Query* query = query::storedQuery(view);
  for (KeyState& state : states) {
    state.proof = query::confirmKey(query, catalog::asSet(state.key.columns));
    state.indexes = catalog::indexesOf(view, state.key);
  }
  return states;
}

void recordKeys(Oid view, const std::vector<KeyState>& keys) {
  catalog::SystemTable table(kKeyTable);
  table.erase(view);
  for (const KeyState& state : keys) table.add(rowOf(view, state));
}

void eraseKeyRecords(Oid view) {
  if (catalog::hasSystemTable(kKeyTable)) catalog::SystemTable(kKeyTable).erase(view);
}

}  // namespace kept::view
