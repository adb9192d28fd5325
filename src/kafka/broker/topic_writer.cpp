#include "kafka/broker/topic_writer.hpp"

#include "kafka/broker/difference.hpp"

namespace kept::kafka {
namespace {

constexpr const char* kSinkHeader = "pg_kept";
constexpr int kCommitMilliseconds = 30'000;
constexpr auto kBetweenChecks = std::chrono::seconds(5);

std::atomic<int> open_transactions = 0;

// Whoever writes the topic next ends the transaction that this writer left open, and shuts it out.
Properties producerProperties(const std::string& topic) {
  return {{"transactional.id", "pg_kept-" + topic},
          {"transaction.timeout.ms", "600000"},
          {"message.timeout.ms", "20000"},
          {"message.max.bytes", "67108864"},  // the broker has its own limit
          {"queue.buffering.max.kbytes", "65536"},
          {"partitioner", "murmur2_random"},  // as Java's clients have it
          {"linger.ms", "5"},
          {"retry.backoff.ms", "20"},
          {"isolation.level", "read_uncommitted"}};
}

bool isFromSink(const rd_kafka_message_t& message) {
  rd_kafka_headers_t* headers = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  return rd_kafka_message_headers(&message, &headers) == RD_KAFKA_RESP_ERR_NO_ERROR &&
         rd_kafka_header_get_last(headers, kSinkHeader, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR;
}

// Compacted, with the broker's own numbers of partitions and replicas.
void createTopic(Client& client, const std::string& name) {
  const Owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> topic(
      rd_kafka_NewTopic_new(name.c_str(), -1, -1, nullptr, 0));
  const Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> queue(rd_kafka_queue_new(client.handle()));
  rd_kafka_NewTopic_t* request = topic.get();
  rd_kafka_NewTopic_set_config(request, "cleanup.policy", "compact");
  rd_kafka_CreateTopics(client.handle(), &request, 1, nullptr, queue.get());
  const Owned<rd_kafka_event_t, rd_kafka_event_destroy> answer(
      rd_kafka_queue_poll(queue.get(), kCommitMilliseconds));
  const char* doing = "create the topic";
  client.check(answer ? rd_kafka_event_error(answer.get()) : RD_KAFKA_RESP_ERR__TIMED_OUT, doing);
  std::size_t count = 0;
  const auto** results =
      rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer.get()), &count);
  if (count == 1 && rd_kafka_topic_result_error(results[0]) != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
    client.check(rd_kafka_topic_result_error(results[0]), doing,
                 rd_kafka_topic_result_error_string(results[0]));
}

class TopicWriter {
 public:
  TopicWriter(const WriterPlan& plan, WriterExchange& exchange)
      : plan_(plan),
        exchange_(exchange),
        surveyor_(plan.connection, plan.topic, Consumer::Reads::Everything),
        positions_(plan.positions) {}

  [[noreturn]] void run() {
    connect();
    if (!positions_.empty() && !isAsLeft()) positions_.clear();
    exchange_.report({positions_});
    for (auto checked_at = Clock::now();; exchange_.wakeup.wait(kBetweenChecks)) {
      exchange_.checkStop();
      producer_->poll();
      if (const std::optional<Delivery> delivery = exchange_.takeOrder()) {
        deliver(*delivery);
        exchange_.report({positions_});
      } else if (Clock::now() >= checked_at + kBetweenChecks) {
        checked_at = Clock::now();
        for (const auto& [partition, end] : bounds(RD_KAFKA_OFFSET_END)) requireNoRewind(partition, end);
      }
    }
  }

  // An open transaction would hold the topic's readers up until the next start, or its timeout.
  void abort() {
    if (!begun_) return;
    const Owned<rd_kafka_error_t, rd_kafka_error_destroy> ignored(
        rd_kafka_abort_transaction(producer_->handle(), kRequestMilliseconds));
    --open_transactions;
  }

 private:
  void connect() {
    if (!surveyor_.countPartitions()) createTopic(surveyor_, plan_.topic);
    if (!plan_.value_schema.is(avro::Json::Kind::Null)) {
      Registry registry(plan_.registry, [&] { exchange_.checkStop(); });
      key_header_ = schemaHeader(registry.add(plan_.topic + "-key", plan_.key_schema));
      value_header_ = schemaHeader(registry.add(plan_.topic + "-value", plan_.value_schema));
    }
    for (int tries = 0; tries < 20 && !surveyor_.countPartitions(); ++tries) surveyor_.poll(50);
    exchange_.checkStop();
    producer_.emplace(RD_KAFKA_PRODUCER, plan_.connection, producerProperties(plan_.topic), plan_.topic);
    producer_->on_delivery = [this](const rd_kafka_message_t& message) {
      if (message.err != RD_KAFKA_RESP_ERR_NO_ERROR && undelivered_ == RD_KAFKA_RESP_ERR_NO_ERROR)
        undelivered_ = message.err;
      const auto known = delivered_.find(message.partition);
      if (known != delivered_.end()) known->second = std::max(known->second, message.offset + 1);
    };
    producer_->countPartitions();  // connects it, for which the next call would wait half a second
    producer_->check(rd_kafka_init_transactions(producer_->handle(), kCommitMilliseconds),
                     "start Kafka transactions");
  }

  Offsets bounds(std::int64_t which) {
    const std::optional<int> partitions = surveyor_.countPartitions();
    if (!partitions) throw Failure(Trouble::Kind::Outage, "topic \"" + plan_.topic + "\" does not exist");
    return surveyor_.bounds(*partitions, which);
  }

  void requireNoRewind(std::int32_t partition, std::int64_t end) const {
    if (const auto known = positions_.find(partition); known != positions_.end() && end < known->second.next)
      throw Failure(Trouble::Kind::NewTopic, "topic \"" + plan_.topic + "\" was made anew or truncated");
  }

  // It waits for other producers' open transactions, which hide the messages after them.
  void readCommitted(const Offsets& from, const Offsets& to,
                     FunctionRef<void(const rd_kafka_message_t&)> visit) {
    Offsets left = to;
    std::erase_if(left, [&](const auto& end) { return from.at(end.first) >= end.second; });
    if (left.empty()) return;
    Consumer consumer(plan_.connection, plan_.topic, Consumer::Reads::Committed);
    consumer.countPartitions();
    for (const auto& [partition, end] : left) consumer.start(partition, from.at(partition));
    for (int silent = 0; !left.empty();) {
      exchange_.checkStop();
      const Message message = consumer.next(100);
      silent = message ? 0 : silent + 100;
      if (silent > kCommitMilliseconds)
        consumer.check(RD_KAFKA_RESP_ERR__TIMED_OUT, "read the topic to its end");
      if (!message) continue;
      const bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
      if (!at_end) consumer.check(message->err, "read the topic");
      if (!at_end) visit(*message);
      if (message->offset + (at_end ? 0 : 1) >= to.at(message->partition)) left.erase(message->partition);
    }
  }

  bool isAsLeft() {
    Offsets from = bounds(RD_KAFKA_OFFSET_BEGINNING);
    const Offsets ends = bounds(RD_KAFKA_OFFSET_END);
    if (ends.size() != positions_.size() || ends.size() != from.size()) return false;
    for (auto& [partition, start] : from) {
      const std::int64_t next = positions_[partition].next;
      if (next < start || next > ends.at(partition)) return false;
      start = next;
    }
    bool written = false;
    readCommitted(from, ends,
                  [&](const rd_kafka_message_t& message) { written = written || isFromSink(message); });
    return !written;
  }

  Spool readWholeTopic() {
    const Offsets ends = bounds(RD_KAFKA_OFFSET_END);
    Spool messages;
    readCommitted(bounds(RD_KAFKA_OFFSET_BEGINNING), ends, [&](const rd_kafka_message_t& message) {
      if (message.key == nullptr) return;
      messages.add(*keyOf(message), valueOf(message).value_or(""),
                   {message.payload != nullptr ? 1 : 0, 0, rd_kafka_message_timestamp(&message, nullptr),
                    message.partition, isFromSink(message) ? 1 : 0});
    });
    positions_.clear();
    for (const auto& [partition, end] : ends) positions_[partition].next = end;
    return messages;
  }

  void deliver(const Delivery& delivery) {
    const std::optional<Spool> topic = delivery.whole ? std::optional(readWholeTopic()) : std::nullopt;
    Spool rows;
    delivery.rows.forEach([&](std::string_view key, std::string_view value, const Spool::Facts& facts) {
      rows.add(key_header_ + std::string(key), value_header_ + std::string(value), facts);
    });
    for (const auto& [partition, at] : positions_) delivered_[partition] = -1;
    emitDifference(rows, topic ? &*topic : nullptr,
                   [&](std::string_view key, std::optional<std::string_view> value) {
                     if (!begun_) begin();
                     produce(key, value);
                   });
    if (begun_) commit();
  }

  void begin() {
    producer_->check(rd_kafka_begin_transaction(producer_->handle()), "begin a transaction");
    begun_ = true;
    ++open_transactions;
  }

  void produce(std::string_view key, std::optional<std::string_view> value) {
    char* payload = value ? const_cast<char*>(value->data()) : nullptr;
    const std::size_t length = value ? value->size() : 0;
    for (;;) {
      exchange_.checkStop();
      const rd_kafka_resp_err_t code = rd_kafka_producev(
          producer_->handle(), RD_KAFKA_V_RKT(producer_->topic()), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
          RD_KAFKA_V_KEY(key.data(), key.size()), RD_KAFKA_V_VALUE(payload, length),
          RD_KAFKA_V_HEADER(kSinkHeader, "", 0), RD_KAFKA_V_END);
      producer_->poll(code == RD_KAFKA_RESP_ERR__QUEUE_FULL ? 10 : 0);
      producer_->check(undelivered_, "write the topic");
      if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL) return producer_->check(code, "write the topic");
    }
  }

  void commit() {
    while (rd_kafka_flush(producer_->handle(), 100) == RD_KAFKA_RESP_ERR__TIMED_OUT) exchange_.checkStop();
    producer_->check(undelivered_, "write the topic");
    for (const auto& [partition, end] : delivered_) {
      if (end >= 0) requireNoRewind(partition, end - 1);
    }
    producer_->check(rd_kafka_commit_transaction(producer_->handle(), kCommitMilliseconds),
                     "commit a transaction");
    begun_ = false;
    --open_transactions;
    for (const auto& [partition, end] : delivered_)
      positions_[partition].next = std::max(positions_[partition].next, end);
  }

  const WriterPlan& plan_;
  WriterExchange& exchange_;
  Consumer surveyor_;
  Positions positions_;
  std::string key_header_;
  std::string value_header_;
  Offsets delivered_;  // the end of this transaction's messages, or -1
  rd_kafka_resp_err_t undelivered_ = RD_KAFKA_RESP_ERR_NO_ERROR;
  bool begun_ = false;
  std::optional<Client> producer_;
};

void writeTopic(const WriterPlan& plan, WriterExchange& exchange) {
  std::optional<TopicWriter> writer;
  try {
    writer.emplace(plan, exchange).run();
  } catch (const Stopped&) {
    // Nobody waits for a report.
  } catch (const Failure& failure) {
    exchange.report({.trouble = failure.trouble});
  } catch (const std::exception& error) {
    exchange.report({.trouble = {Trouble::Kind::Refusal, error.what()}});
  }
  if (writer) writer->abort();
}

}  // namespace

int openTransactions() { return open_transactions; }

std::shared_ptr<WriterExchange> startWriter(WriterPlan plan) {
  return startWith<WriterExchange>(
      [plan = std::move(plan)](WriterExchange& exchange) { writeTopic(plan, exchange); });
}

}  // namespace kept::kafka
