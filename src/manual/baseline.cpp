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

std::string packPart(const PartState& part) {
  Packer record;
  record << part.witness << part.mark << part.fingerprint;
  for (const auto& [number, rows] : part.summaries) {
    record << number << static_cast<std::uint32_t>(rows.size());
    for (const std::string& image : rows) record << image;
  }
  return record.bytes();
}

PartState unpackPart(Unpacker& record) {
  PartState part;
  record >> part.witness >> part.mark >> part.fingerprint;
  while (!record.done()) {
    std::uint32_t number = 0;
    std::uint32_t count = 0;
    record >> number >> count;
    part.summaries[number].resize(count);
    for (std::string& image : part.summaries[number]) record >> image;
  }
  return part;
}

std::string packDependencies(const Dependencies& dependencies) {
  Packer record;
  for (const auto& [target, sources] : dependencies) {
    record << target << static_cast<std::uint32_t>(sources.size());
    for (const std::uint32_t source : sources) record << source;
  }
  return record.bytes();
}

Dependencies unpackDependencies(Unpacker& record) {
  Dependencies dependencies;
  for (std::string target; !record.done();) {
    std::uint32_t count = 0;
    record >> target >> count;
    for (std::uint32_t& source : dependencies.emplace_hint(dependencies.end(), target, count)->second)
      record >> source;
  }
  return dependencies;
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
      baseline.dependencies = std::make_shared<Dependencies>(unpackDependencies(record));
    } else if (key != kFollowed) {
      PartKey part;
      Unpacker(key) >> part.first >> part.second;
      baseline.parts.emplace(std::move(part), unpackPart(record));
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
      records.put(view, packKey(key), packPart(part));
  }
  if (stored) {
    for (const auto& entry : stored->parts) {
      if (!baseline.parts.contains(entry.first)) records.erase(view, packKey(entry.first));
    }
  }
  if (baseline.precision == Precision::Whole) {
    records.erase(view, kPairs);
  } else if (!stored || stored->dependencies != baseline.dependencies) {
    records.put(view, kPairs, packDependencies(*baseline.dependencies));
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
