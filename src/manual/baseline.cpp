// A baseline is a head, the dependencies, a list for the worker, and a record for each part.
#include "manual/baseline.hpp"

#include "catalog/tables/records.hpp"

#include "pg/postgres.hpp"

namespace kept::manual {
namespace {

constexpr const char* kPartTable = "part_ledger";
constexpr std::string_view kHead = "head";
constexpr std::string_view kPairs = "pairs";
constexpr std::string_view kFollowed = "tables";

std::string packKey(const PartKey& key) { return (Packer() << key.first << key.second).bytes(); }

// A map of lists takes the rest of its record.
template <class Lists>
std::string endWith(Packer record, const Lists& lists) {
  for (const auto& [key, list] : lists) {
    record << key << static_cast<std::uint32_t>(list.size());
    for (const auto& item : list) record << item;
  }
  return record.bytes();
}

template <class Lists>
Lists restOf(Unpacker& record) {
  Lists lists;
  while (!record.done()) {
    auto key = record.next<typename Lists::key_type>();
    for (auto& item : lists.emplace_hint(lists.end(), std::move(key), record.next<std::uint32_t>())->second)
      record >> item;
  }
  return lists;
}

}  // namespace

std::optional<Baseline> readBaseline(Oid view) {
  Baseline baseline;
  bool found = false;
  const auto read = [&](Oid /*view*/, std::string_view key, std::string_view bytes) {
    Unpacker record(bytes);
    if (key == kHead) {
      record >> baseline.signature >> baseline.precision >> baseline.version;
      found = true;
    } else if (key == kPairs) {
      baseline.dependencies = std::make_shared<Dependencies>(restOf<Dependencies>(record));
    } else if (key != kFollowed) {
      PartKey name;
      Unpacker(key) >> name.first >> name.second;
      PartState& part = baseline.parts[name];
      record >> part.witness >> part.mark >> part.fingerprint;
      part.summaries = restOf<decltype(part.summaries)>(record);
    }
  };
  catalog::Records(kPartTable, GetActiveSnapshot()).forEach(view, read);
  return found ? std::optional(std::move(baseline)) : std::nullopt;
}

void saveBaseline(Oid view, const Baseline& baseline, const std::optional<Baseline>& stored) {
  if (!stored) eraseBaseline(view);
  catalog::Records records(kPartTable);
  Packer followed;
  for (const auto& [key, part] : baseline.parts) {
    if (part.witness == Part::Witness::Feed) followed << key.first << part.fingerprint.has_value();
    if (!stored || !stored->parts.contains(key) || stored->parts.at(key) != part)
      records.put(view, packKey(key),
                  endWith(Packer() << part.witness << part.mark << part.fingerprint, part.summaries));
  }
  if (stored) {
    for (const auto& entry : stored->parts) {
      if (!baseline.parts.contains(entry.first)) records.erase(view, packKey(entry.first));
    }
  }
  if (baseline.precision == Precision::Whole) {
    records.erase(view, kPairs);
  } else if (!stored || stored->dependencies != baseline.dependencies) {
    records.put(view, kPairs, endWith({}, *baseline.dependencies));
  }
  Packer head;
  head << baseline.signature << baseline.precision << baseline.version;
  records.put(view, kHead, head.bytes());
  records.put(view, kFollowed, followed.bytes());
  pg::call(CommandCounterIncrement);
}

void replaceBaseline(Oid view, const std::optional<Baseline>& baseline) {
  baseline ? saveBaseline(view, *baseline, std::nullopt) : eraseBaseline(view);
}

void eraseBaseline(Oid view) {
  if (OidIsValid(catalog::systemTableOid(kPartTable))) catalog::SystemTable(kPartTable).erase(view);
}

std::map<Oid, bool> tablesFollowedFor(Oid view) {
  const std::string bytes = catalog::Records(kPartTable).get(view, kFollowed).value_or("");
  std::map<Oid, bool> tables;
  for (Unpacker record(bytes); !record.done();) {
    Oid table = InvalidOid;
    record >> table;
    record >> tables[table];
  }
  return tables;
}

}  // namespace kept::manual
