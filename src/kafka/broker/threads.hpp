// Each table and sink has a thread for all that waits on the network, so that a server that is down holds up
// no other. The task's own thread alone calls PostgreSQL, and alone takes signals.
#pragma once

#include <atomic>
#include <boost/core/noncopyable.hpp>
#include <chrono>
#include <csignal>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace kept::kafka {

using Clock = std::chrono::steady_clock;

// A thread inherits the mask of the one that starts it.
class BlockedSignals : boost::noncopyable {
 public:
  BlockedSignals();
  ~BlockedSignals();

 private:
  sigset_t before_{};
};

// Nobody waits for its end, which may take a network's timeout.
void startThread(std::function<void()> body);

// A pipe, which librdkafka can write to and PostgreSQL can wait on.
class Wakeup : boost::noncopyable {
 public:
  Wakeup();
  ~Wakeup();

  void set() const;
  void clear() const;
  void wait(Clock::duration longest) const;  // and then clears it
  [[nodiscard]] int readEnd() const { return ends_[0]; }
  [[nodiscard]] int writeEnd() const { return ends_[1]; }

 private:
  int ends_[2]{};
};

const Wakeup& taskWakeup();

struct Stopped {};

// Between the task and one thread, with room for one item each way.
template <class Order, class Report>
class Exchange {
 public:
  // For the task. An order takes the place of one that still waits.
  void order(Order order) {
    const std::lock_guard lock(mutex_);
    order_ = std::move(order);
    wakeup.set();
  }

  std::optional<Report> takeReport() {
    const std::lock_guard lock(mutex_);
    if (report_) wakeup.set();
    return std::exchange(report_, std::nullopt);
  }

  void stop() {
    stopped_ = true;
    wakeup.set();
  }

  // For the thread.
  void checkStop() const {
    if (stopped_) throw Stopped();
  }

  std::optional<Order> takeOrder() {
    const std::lock_guard lock(mutex_);
    return std::exchange(order_, std::nullopt);
  }

  bool hasRoom() {
    const std::lock_guard lock(mutex_);
    return !report_;
  }

  void report(Report report) {
    while (!hasRoom() && !stopped_) wakeup.wait(std::chrono::seconds(1));
    const std::lock_guard lock(mutex_);
    report_ = std::move(report);
    taskWakeup().set();
    wakeup.set();  // the wait may have taken one that was for something else
  }

  Wakeup wakeup;

 private:
  std::mutex mutex_;
  std::optional<Order> order_;
  std::optional<Report> report_;
  std::atomic<bool> stopped_ = false;
};

// The task's end of an exchange, which stops the thread when it goes.
template <class Shared>
std::shared_ptr<Shared> startWith(std::function<void(Shared&)> body) {
  const auto shared = std::make_shared<Shared>();
  startThread([shared, body = std::move(body)] { body(*shared); });
  return {shared.get(), [shared](Shared* /*same*/) { shared->stop(); }};
}

}  // namespace kept::kafka
