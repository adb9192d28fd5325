// What a batch would have done to a view, written to a temporary file for the view's recompute task.
//
// The file is a series of frames: the handoff, and then each part of a transaction before its rows.
#include "worker/recompute/recompute_task.hpp"

#include "row/packer.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "storage/buffile.h"
}

namespace kept::worker {
namespace {

constexpr const char* kFileName = "handoff";
enum class Frame : char { Part, Row };

FileSet filesOf(int worker_pid, Oid view) { return {worker_pid, view, 1, {MyDatabaseTableSpace}}; }

void writeFrame(BufFile* file, const Packer& frame) {
  auto length = static_cast<std::uint32_t>(frame.bytes().size());
  pg::call(BufFileWrite, file, &length, sizeof(length));
  pg::call(BufFileWrite, file, pg::as<char>(frame.bytes().data()), length);
}

bool readFrame(BufFile* file, std::string& frame) {
  pg::checkForInterrupts();
  std::uint32_t length = 0;
  if (pg::call(BufFileRead, file, &length, sizeof(length)) == 0) return false;
  frame.resize(length);
  frame.resize(pg::call(BufFileRead, file, frame.data(), length));
  return true;
}

Packer frameOf(const feed::Part& part) {
  Packer frame;
  frame << Frame::Part << part.relation;
  for (std::size_t i = 0; part.capture && i < part.capture->attributes.size(); ++i)
    frame << part.capture->attributes[i] << part.capture->format.types()[i].type;
  return frame;
}

std::shared_ptr<const feed::Capture> captureIn(Unpacker& frame) {
  std::vector<int> attributes;
  ColumnTypes types;
  while (!frame.done()) frame >> attributes.emplace_back() >> types.emplace_back().type;
  return std::make_shared<const feed::Capture>(feed::Capture{attributes, RowFormat(types)});
}

void readChanges(BufFile* file, feed::Transaction& changes) {
  std::map<std::string, std::shared_ptr<const feed::Capture>> captures;
  feed::Part* part = nullptr;
  for (std::string bytes, image; readFrame(file, bytes);) {
    Unpacker frame(bytes);
    if (frame.next<Frame>() == Frame::Part) {
      const auto relation = frame.next<Oid>();
      if (!captures.contains(bytes)) captures[bytes] = captureIn(frame);
      part = &changes.partFor(relation, captures[bytes]);
    } else if (part != nullptr) {
      const auto weight = frame.next<std::int64_t>();
      frame >> image;
      part->rows.add({0, 0, weight, image.size()}, image.data());
    }
  }
}

}  // namespace

void writeHandoff(const WorkerView& view, const Handoff& handoff, const FeedChanges* changes) {
  FileSet files = filesOf(MyProcPid, view.oid);
  BufFile* file = pg::call(BufFileCreateFileSet, &files, kFileName);
  Packer head;
  writeFrame(file, head << handoff.saved_by << handoff.signature << *handoff.version << handoff.lsn
                        << handoff.clock.now << handoff.clock.before << handoff.cause
                        << handoff.has_dependents);
  for (const Oid leaf : changes != nullptr ? view.progress.leaves : std::vector<Oid>()) {
    changes->forEachPiece(leaf, [&](const feed::Span::Piece& piece) {
      writeFrame(file, frameOf(*piece.part));
      changes->forEachRow(piece, [&](const feed::LoggedRow& row) {
        writeFrame(file, Packer() << Frame::Row << row.weight << std::string_view(row.image(), row.length));
      });
    });
  }
  pg::call(BufFileClose, file);
}

Handoff readHandoff(int worker_pid, Oid view, feed::Transaction& changes) {
  FileSet files = filesOf(worker_pid, view);
  BufFile* file = pg::call(BufFileOpenFileSet, &files, kFileName, O_RDONLY, false);
  const pg::Finally close([&] { BufFileClose(file); });
  std::string head;
  readFrame(file, head);
  Handoff handoff;
  Version version;
  Unpacker frame(head);
  frame >> handoff.saved_by >> handoff.signature >> version >> handoff.lsn >> handoff.clock.now >>
      handoff.clock.before >> handoff.cause >> handoff.has_dependents;
  handoff.version = std::make_shared<Version>(std::move(version));
  readChanges(file, changes);
  return handoff;
}

void eraseHandoff(Oid view) {
  FileSet files = filesOf(MyProcPid, view);
  pg::cleanUp([&] { FileSetDeleteAll(&files); });
}

}  // namespace kept::worker
