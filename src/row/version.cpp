#include "row/version.hpp"

#include "pg/postgres.hpp"

namespace kept {
namespace {

FullXid nextXid() { return U64FromFullTransactionId(ReadNextFullTransactionId()); }

FullXid widenBelow(FullXid next, TransactionId xid) {
  return next - static_cast<TransactionId>(static_cast<TransactionId>(next) - xid);
}

}  // namespace

FullXid widen(std::uint32_t xid) { return widenBelow(nextXid(), xid); }

FullXid currentXid() { return U64FromFullTransactionId(pg::call(GetTopFullTransactionId)); }

Version Version::of(const SnapshotData* snapshot) {
  const FullXid next = nextXid();
  Version version{widenBelow(next, snapshot->xmin), widenBelow(next, snapshot->xmax)};
  for (std::uint32_t i = 0; i < snapshot->xcnt; ++i)
    version.running.push_back(widenBelow(next, snapshot->xip[i]));
  const FullXid own = U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
  if (own != 0 && own < version.xmax) version.running.push_back(own);
  std::ranges::sort(version.running);
  return version;
}

bool Version::sees(FullXid xid) const {
  return xid != writer && xid < xmax && (xid < xmin || !std::ranges::binary_search(running, xid));
}

bool Version::includes(const Version& other) const {
  const bool sees_writer =
      other.writer == 0 || sees(other.writer) || (other.writer == writer && other.split <= split);
  return sees_writer && other.xmax <= xmax && !(writer != 0 && other.sees(writer)) &&
         std::ranges::none_of(running, [&](FullXid xid) { return other.sees(xid); });
}

void Version::signAsBatch() {
  writer = currentXid();
  split = 1;
}

Version Version::afterWriter() const {
  Version after{xmin, std::max(xmax, writer + 1), running};
  for (FullXid xid = xmax; xid < writer; ++xid) after.running.push_back(xid);
  std::erase(after.running, writer);
  return after;
}

// The writer's subtransactions may lie beyond xmax, so that moves up to the present, and all else
// that it passes is listed as running.
SnapshotData* Version::snapshot() const {
  const FullXid next = nextXid();
  auto* snapshot = pg::allocate<SnapshotData>();
  snapshot->snapshot_type = SNAPSHOT_MVCC;
  snapshot->xmin = static_cast<TransactionId>(xmin);
  snapshot->xmax = static_cast<TransactionId>(next);
  snapshot->suboverflowed = true;
  snapshot->xip = pg::allocate<TransactionId>(running.size() + (next - xmax) + 1);
  const auto hide = [&](FullXid xid) {
    if (xid != writer) snapshot->xip[snapshot->xcnt++] = static_cast<TransactionId>(xid);
  };
  std::ranges::for_each(running, hide);
  for (FullXid xid = xmax; xid < next; ++xid) hide(xid);
  return snapshot;
}

std::vector<std::int64_t> Version::numbers() const {
  std::vector<FullXid> all{xmin, xmax, writer, split};
  all.insert(all.end(), running.begin(), running.end());
  return {all.begin(), all.end()};
}

Version Version::from(const std::vector<std::int64_t>& numbers) {
  const std::vector<FullXid> all(numbers.begin(), numbers.end());
  return {all.at(0), all.at(1), {all.begin() + 4, all.end()}, all.at(2), all.at(3)};
}

Packer& operator<<(Packer& record, const Version& version) {
  const std::vector<std::int64_t> numbers = version.numbers();
  record << static_cast<std::uint32_t>(numbers.size());
  for (const std::int64_t number : numbers) record << number;
  return record;
}

Unpacker& operator>>(Unpacker& record, Version& version) {
  std::vector<std::int64_t> numbers(record.next<std::uint32_t>());
  for (std::int64_t& number : numbers) record >> number;
  version = Version::from(numbers);
  return record;
}

}  // namespace kept
