// The changes that triggers have seen and the views have not. They belong to the subtransaction that
// made them: they go to its parent when it commits, and are dropped when it rolls back.
#pragma once

#include <set>

#include "engine/engine.hpp"
#include "immediate/session_view.hpp"
#include "row/row_bag.hpp"

namespace kept::immediate {

// For one view.
class Captured final : public engine::SourceChanges {
 public:
  explicit Captured(SessionViewPtr session_view);

  // `row` has all of the leaf's attributes up to the last in use.
  void add(Oid leaf, delta::Row row, delta::Weight weight);
  // All rows of a leaf that has joined or left a source, under the active snapshot.
  void addMoved(const engine::Source& source, const engine::Leaf& leaf, delta::Weight weight);
  // The same for a leaf that is about to be truncated or dropped. A write to it after this cannot be
  // followed.
  void removeAll(Oid leaf);
  // Of changes that were set aside, perhaps under another signature.
  void takeMoved(Captured& other);
  void takeOver(Captured& later);
  void giveUp() { given_up_ = true; }  // the rows do not tell what has happened, so the view is recomputed

  bool changed(const engine::Source& source) override;
  void read(const engine::Source& source, const std::vector<int>& attributes, delta::Sink sink) override;
  std::size_t rows();

  // Whether the rows describe the change to a program that may have been loaded since.
  [[nodiscard]] bool serves(const SessionView& present) const;
  [[nodiscard]] bool removes() const { return removes_; }
  [[nodiscard]] const std::set<Oid>& emptied() const { return emptied_; }

  const SessionViewPtr session_view;
  bool marks_view = false;  // no statement has brought the recompute about

 private:
  RowBag& bagOf(Oid leaf);

  std::map<Oid, RowBag> leaves_;
  std::map<Oid, RowBag> moved_;  // by source, with its attributes
  std::set<Oid> emptied_;
  bool given_up_;
  bool removes_ = false;
};

// Of the present subtransaction. Null for a relation that is not a maintained immediate view.
Captured* capturedFor(Oid view);

// For the rows of leaves that a statement is about to drop, which must not be applied before it has. They are
// forgotten if anything else is captured for the view meanwhile.
void setAside(std::unique_ptr<Captured> captured);
std::unique_ptr<Captured> takeSetAside(Oid view);
// Forgets them at the end of a scope, also after an error.
struct SetAsideScope : boost::noncopyable {
  ~SetAsideScope();
};

bool anyCaptured() noexcept;
// The view that is lowest in its chain. Null while an enclosing subtransaction has changes too, since
// a rollback of this one would undo their maintenance.
std::unique_ptr<Captured> takeCaptured();

void passCapturedToParent();
void dropCaptured(int from_level) noexcept;

}  // namespace kept::immediate
