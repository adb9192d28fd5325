#include "kafka/broker/threads.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <system_error>
#include <thread>

namespace kept::kafka {

BlockedSignals::BlockedSignals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

BlockedSignals::~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

void startThread(std::function<void()> body) {
  const BlockedSignals blocked;
  std::thread([body = std::move(body)] {
    try {
      body();
    } catch (...) {
      // It had no memory even for its report. To let that out would have the whole server restart.
      kill(getpid(), SIGTERM);
    }
  }).detach();
}

Wakeup::Wakeup() {
  if (pipe(ends_) != 0) throw std::system_error(errno, std::generic_category(), "could not make a pipe");
  for (const int end : ends_) {
    fcntl(end, F_SETFL, O_NONBLOCK);
    fcntl(end, F_SETFD, FD_CLOEXEC);
  }
}

Wakeup::~Wakeup() {
  for (const int end : ends_) close(end);
}

void Wakeup::set() const { [[maybe_unused]] const auto full_is_set_too = write(ends_[1], "", 1); }

void Wakeup::clear() const {
  char bytes[256];
  while (read(ends_[0], bytes, sizeof bytes) == sizeof bytes) continue;
}

void Wakeup::wait(Clock::duration longest) const {
  pollfd readable{ends_[0], POLLIN, 0};
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(longest).count();
  if (poll(&readable, 1, milliseconds > 0 ? static_cast<int>(milliseconds) : 0) > 0) clear();
}

const Wakeup& taskWakeup() {
  static const Wakeup* const wakeup = new Wakeup;  // threads may outlast static objects
  return *wakeup;
}

}  // namespace kept::kafka
