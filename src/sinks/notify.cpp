// kept.notify: a notification for each transaction that changes a view.
#include "pg/names.hpp"
#include "sinks/sinks.hpp"
#include "view/consumer.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/async.h"
}

namespace kept::sinks {
namespace {

class Notifier final : public view::Consumer {
  bool follow(const view::Change& change) override {
    if (change.any() && !change.declaration.notify.empty())
      pg::call(Async_Notify, change.declaration.notify.c_str(),
               pg::copyText(pg::qualifiedRelationName(change.view)));
    return false;
  }
};

}  // namespace

void addNotifier() { view::consumers.push_back(std::make_unique<Notifier>()); }

}  // namespace kept::sinks
