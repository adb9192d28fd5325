#include "maintain/worker/inquiry.hpp"

#include "pg/postgres.hpp"

namespace kept::maintain {
namespace {

constexpr Oid kAnswer = InvalidOid;  // in place of the view that a briefing is for
constexpr long kLookEveryMilliseconds = 20;

// A station has room for one at a time.
class Question {
 public:
  explicit Question(Station& station) : station_(station) {}
  ~Question() {
    int own = MyProcPid;
    if (station_.inquiry.pid.compare_exchange_strong(own, 0)) station_.announce();
  }
  Question(const Question&) = delete;
  Question& operator=(const Question&) = delete;

  bool tryAsk(const std::vector<std::int64_t>& since) {
    Inquiry& inquiry = station_.inquiry;
    const SharedLock lock;
    if (inquiry.pid != 0) return false;
    inquiry.pid = MyProcPid;
    inquiry.since_length = std::ranges::copy(since, inquiry.since.begin()).out - inquiry.since.begin();
    number_ = ++inquiry.asked;
    ++station_.requested;
    station_.wake();
    return true;
  }

  [[nodiscard]] bool isAnswered() const { return station_.inquiry.answered == number_; }

 private:
  Station& station_;
  std::uint64_t number_ = 0;
};

}  // namespace

std::optional<Briefing> inquire(const std::string& worker, const feed::Version& since, Timestamp timeout,
                                feed::Transaction& changes) {
  Station* station = findStation(MyDatabaseId, worker);
  const std::vector<std::int64_t> numbers = since.numbers();
  if (station == nullptr || numbers.size() > station->inquiry.since.size()) return std::nullopt;
  const int process = station->pid;
  const Timestamp deadline = clockNow() + timeout;
  const pg::Finally stop([] { stopAwaiting(); });
  const auto await = [&](FunctionRef<bool()> condition) {
    for (; station->pid == process && station->phase == Phase::Running && clockNow() < deadline;
         station->await(kLookEveryMilliseconds)) {
      if (condition()) return true;
    }
    return false;
  };
  Question question(*station);
  if (!await([&] { return question.tryAsk(numbers); }) || !await([&] { return question.isAnswered(); }) ||
      !station->inquiry.known)
    return std::nullopt;
  return readBriefing(process, kAnswer, changes);
}

void Inquiries::take() {
  const Inquiry& inquiry = station_.inquiry;
  since_ = nullptr;
  if (inquiry.pid == 0 && std::exchange(has_file_, false)) eraseAnswer();
  if (inquiry.pid == 0) return;
  int session = 0;
  {
    const SharedLock lock;
    if (inquiry.answered == inquiry.asked) return;
    session = inquiry.pid;
    number_ = inquiry.asked;
    since_ = std::make_shared<feed::Version>(
        feed::Version::from({inquiry.since.begin(), inquiry.since.begin() + inquiry.since_length}));
  }
  relations_ = relationsBeingFilledFrom(session);
  std::ranges::sort(relations_);
  relations_.erase(std::ranges::unique(relations_).begin(), relations_.end());
}

// The version is the round's snapshot alone. What its sinks wrote has yet to be decoded.
void Inquiries::answer(const Stream& stream, const Roster& roster) {
  const feed::VersionPtr since = std::exchange(since_, nullptr);
  const feed::Version& round = *stream.version;
  const Briefing briefing{
      .version = std::make_shared<feed::Version>(feed::Version{round.xmin, round.xmax, round.running}),
      .lsn = stream.lsn};
  bool known = stream.backlog.covers(*since, relations_) && roster.seesHiddenWrites(*since, relations_);
  if (known) {
    eraseAnswer();
    has_file_ = true;
    const feed::Span span = stream.backlog.span(since, briefing.version);
    const feed::Transaction nothing;
    const FeedChanges changes(span, nothing);
    const auto error = tryTransact([&] { writeBriefing(kAnswer, relations_, briefing, &changes); });
    if (error) pg::warn(error->report());
    known = !error;
  }
  station_.inquiry.known = known;
  station_.inquiry.answered = number_;
  station_.announce();
}

void eraseAnswer() { eraseBriefing(kAnswer); }

}  // namespace kept::maintain
