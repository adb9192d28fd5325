#include "engine/turnover.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {

namespace {

using Members = std::map<Oid, catalog::Member>;  // by leaf

Members membersOf(const Source& source, const std::vector<catalog::Member>& all) {
  Members members;
  for (const catalog::Member& member : all) {
    if (source.with_children && member.source == source.relation) members.emplace(member.leaf, member);
  }
  return members;
}

// Gives the source its former leaves, and answers whether their rows are known.
bool turnBack(Source& source, const Signature& signature, const Members& former, const std::set<Oid>& dropped,
              std::vector<Turnover::Move>& moves) {
  const Members present = membersOf(source, signature.members);
  std::erase_if(source.leaves, [&](const Leaf& leaf) {
    const bool joined = present.contains(leaf.relation) && !former.contains(leaf.relation);
    if (joined) moves.push_back({source.relation, leaf, 1});
    return joined;
  });
  for (const auto& [table, member] : former) {
    const auto now = present.find(table);
    if (now != present.end() ? now->second.mark == member.mark : dropped.contains(table)) continue;
    pg::call(LockRelationOid, table, AccessShareLock);
    if (pg::call(get_rel_relkind, table) != RELKIND_RELATION) return false;
    const Leaf leaf = source.leafFor(table);
    if (signature.fileOf(source, leaf) != member.file) return false;
    const bool left = now == present.end();
    if (left) source.leaves.push_back(leaf);
    moves.push_back({source.relation, leaf, left ? -1 : 0});
  }
  return true;
}

const Source& formerSource(const Turnover& turnover, const Source& source) {
  return *std::ranges::find_if(turnover.before, [&](const Source& former) {
    return former.relation == source.relation && former.with_children == source.with_children;
  });
}

}  // namespace

std::vector<Oid> Turnover::movedLeaves() const {
  std::vector<Oid> leaves;
  for (const Move& move : moves) {
    if (move.weight != 0) leaves.push_back(move.leaf.relation);
  }
  return leaves;
}

std::optional<Turnover> turnoverSince(const Program& program, const catalog::Progress& progress,
                                      const std::set<Oid>& dropped) {
  if (program.signature().hashWith(progress.members) != progress.signature) return std::nullopt;
  Turnover turnover{program.sources()};
  std::size_t placed = 0;
  for (Source& source : turnover.before) {
    const Members former = membersOf(source, progress.members);
    placed += former.size();
    if (!turnBack(source, program.signature(), former, dropped, turnover.moves)) return std::nullopt;
  }
  // A name in a function's body may have come to mean another table.
  if (placed != progress.members.size()) return std::nullopt;
  return turnover;
}

bool isEmptyLeaf(Oid leaf) {
  return pg::CachedRow(RELOID, leaf) &&
         pg::call(RelationGetNumberOfBlocksInFork, pg::OpenRelation(leaf, NoLock).get(), MAIN_FORKNUM) == 0;
}

void readLeaf(const Leaf& leaf, const std::vector<int>& attributes, delta::Weight weight, delta::Sink sink) {
  std::vector<std::size_t> positions;
  for (const int number : leaf.numbersOf(attributes)) positions.push_back(number - 1);
  RowBuffer picked(positions.size());
  const pg::OpenRelation relation(leaf.relation, NoLock);
  TupleTableSlot* slot = pg::call(table_slot_create, relation.get(), nullptr);
  TableScanDesc scan = pg::call(table_beginscan, relation.get(), GetActiveSnapshot(), 0, nullptr);
  const pg::Finally end([&] {
    ExecDropSingleTupleTableSlot(slot);
    table_endscan(scan);
  });
  while (pg::call(table_scan_getnextslot, scan, ForwardScanDirection, slot)) {
    pg::checkForInterrupts();
    pg::call(slot_getallattrs, slot);
    picked.pick({slot->tts_values, slot->tts_isnull}, positions);
    sink(picked.row(), weight);
  }
}

bool TurnoverChanges::changed(const Source& source) {
  if (!turnover_) return writes_.changed(source);
  return writes_.changed(formerSource(*turnover_, source)) ||
         std::ranges::any_of(turnover_->moves, [&](const Turnover::Move& move) {
           return move.concerns(source) && !isEmptyLeaf(move.leaf.relation);
         });
}

void TurnoverChanges::read(const Source& source, const std::vector<int>& attributes, delta::Sink sink) {
  if (!turnover_) return writes_.read(source, attributes, sink);
  writes_.read(formerSource(*turnover_, source), attributes, sink);
  for (const Turnover::Move& move : turnover_->moves) {
    if (move.concerns(source) && move.weight != 0) readLeaf(move.leaf, attributes, move.weight, sink);
  }
}

}  // namespace kept::engine
