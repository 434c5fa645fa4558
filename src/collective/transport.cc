#include "collective/transport.h"

#include <gloo/transport/tcp/device.h>
#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <deque>
#include <mutex>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <span>
#include <thread>

#include "base/error.h"

namespace hotstart::collective {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;
using gloo::transport::UnboundBuffer;

/// Processes that differ in this do not connect.
constexpr uint32_t kProtocol = 1;
constexpr uint64_t kEnvelopeSlot = 0, kPayloadSlot = 1;
constexpr size_t kMaxNoteBytes = 8 << 10;
/// A larger payload follows its envelope as a message of its own.
constexpr int64_t kMaxEnclosedBytes = 56 << 10;
constexpr auto kForever = std::chrono::hours(24 * 365 * 50);
constexpr auto kFarewellPatience = std::chrono::seconds(1);

struct Envelope {
  enum class Kind : uint32_t { Letter, Farewell, Confirmation };

  Kind kind = Kind::Letter;
  uint32_t note_bytes = 0;
  int64_t payload_bytes = 0;
  Letter::Header header;
};
constexpr size_t kMaxEnvelopeBytes = sizeof(Envelope) + kMaxNoteBytes + kMaxEnclosedBytes;

/// Threads inherit this. Gloo writes to its sockets in a way that raises SIGPIPE once the peer is gone.
class BlockedPipeSignal {
 public:
  BlockedPipeSignal() {
    sigset_t pipe;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &former_);
  }
  ~BlockedPipeSignal() { pthread_sigmask(SIG_SETMASK, &former_, nullptr); }
  BlockedPipeSignal(const BlockedPipeSignal&) = delete;
  BlockedPipeSignal& operator=(const BlockedPipeSignal&) = delete;

 private:
  sigset_t former_{};
};

/// Gloo starts its messages with a place in its own source.
std::string cause_in(const std::exception& error) {
  const std::string_view text = error.what();
  const size_t end = text.starts_with('[') ? text.find("] ") : std::string_view::npos;
  return std::string(end == std::string_view::npos ? text : text.substr(end + 2));
}

/// What a process tells the others through the store.
struct Card {
  enum Field : uint8_t { kVersion = 1, kRanks, kAddress };

  uint32_t version = 0;
  int ranks = 0;
  std::vector<std::string> addresses;  // For each process, that of its pair.

  std::string encode() const {
    std::string bytes;
    protozero::pbf_writer writer(bytes);
    writer.add_uint32(kVersion, version);
    writer.add_int32(kRanks, ranks);
    for (const std::string& address : addresses) writer.add_bytes(kAddress, address);
    return bytes;
  }

  static Card decode(const std::string& bytes) try {
    using protozero::pbf_wire_type;
    using protozero::tag_and_type;
    Card card;
    for (protozero::pbf_reader reader(bytes); reader.next();) {
      switch (reader.tag_and_type()) {
        case tag_and_type(kVersion, pbf_wire_type::varint): card.version = reader.get_uint32(); break;
        case tag_and_type(kRanks, pbf_wire_type::varint): card.ranks = reader.get_int32(); break;
        case tag_and_type(kAddress, pbf_wire_type::length_delimited):
          card.addresses.push_back(reader.get_bytes());
          break;
        default: reader.skip();
      }
    }
    return card;
  } catch (const protozero::exception&) {
    return {};
  }
};

/// The connection to one other process.
class Link {
 public:
  Link(gloo::transport::Context& context, int process, const Transport::Handlers& handlers)
      : context_(context), process_(process), handlers_(handlers) {
    const BlockedPipeSignal blocked;
    sender_ = std::jthread([this] { send_all(); });
    try {
      receiver_ = std::jthread([this] { receive_all(); });
    } catch (...) {
      close();
      throw;
    }
  }
  ~Link() { close(); }
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  void post(Envelope::Kind kind, Letter letter = {}, std::function<void()> on_gone = {}) {
    const Lock lock(mutex_);
    outbox_.push_back({kind, std::move(letter), std::move(on_gone)});
    changed_.notify_all();
  }

  void await_confirmation(Clock::time_point deadline) {
    Lock lock(mutex_);
    changed_.wait_until(lock, deadline, [&] { return is_settled_; });
  }

 private:
  struct Outgoing {
    Envelope::Kind kind;
    Letter letter;
    std::function<void()> on_gone;
  };
  struct Closed : std::exception {};

  void close() {
    const Lock lock(mutex_);
    is_closed_ = true;
    if (sending_ != nullptr) sending_->abortWaitSend();
    if (receiving_ != nullptr) receiving_->abortWaitRecv();
    changed_.notify_all();
  }

  /// Moves one message, where `close` can find it.
  void transfer(UnboundBuffer*& current, uint64_t slot, std::byte* bytes, size_t size) {
    const std::unique_ptr<UnboundBuffer> buffer = context_.createUnboundBuffer(bytes, size);
    const auto show = [&](UnboundBuffer* shown) {
      const Lock lock(mutex_);
      current = is_closed_ ? nullptr : shown;
      return !is_closed_;
    };
    if (!show(buffer.get())) throw Closed();
    try {
      if (&current == &sending_) {
        buffer->send(process_, slot);
        buffer->waitSend(kForever);
      } else {
        buffer->recv(process_, slot);
        buffer->waitRecv(kForever);
      }
    } catch (...) {
      show(nullptr);
      throw;
    }
    if (!show(nullptr)) throw Closed();
  }

  void send(const Outgoing& outgoing, std::vector<std::byte>& bytes) {
    const auto& [header, note, payload] = outgoing.letter;
    const Envelope envelope{outgoing.kind, static_cast<uint32_t>(std::min(note.size(), kMaxNoteBytes)), payload.size,
                            header};
    const bool encloses = payload.size <= kMaxEnclosedBytes;
    std::byte* end = bytes.data();
    end = std::ranges::copy(std::as_bytes(std::span(&envelope, 1)), end).out;
    end = std::ranges::copy(std::as_bytes(std::span(note).first(envelope.note_bytes)), end).out;
    if (encloses) end = std::copy_n(payload.bytes.get(), payload.size, end);
    transfer(sending_, kEnvelopeSlot, bytes.data(), end - bytes.data());
    if (!encloses) transfer(sending_, kPayloadSlot, payload.bytes.get(), payload.size);
  }

  void send_all() {
    pthread_setname_np(pthread_self(), "hotstart-send");
    Lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return is_closed_ || !outbox_.empty(); });
      if (is_closed_) return;
      const Outgoing outgoing = std::move(outbox_.front());
      outbox_.pop_front();
      lock.unlock();
      try {
        send(outgoing, sent_);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the receiver tells, after its last letter.
      }
      if (outgoing.on_gone) outgoing.on_gone();
      lock.lock();
    }
  }

  Envelope::Kind receive() {
    transfer(receiving_, kEnvelopeSlot, received_.data(), received_.size());
    Envelope envelope;
    std::memcpy(&envelope, received_.data(), sizeof envelope);
    if (envelope.kind != Envelope::Kind::Letter) return envelope.kind;
    if (envelope.note_bytes > kMaxNoteBytes || envelope.payload_bytes < 0) throw std::runtime_error("it sent nonsense");
    const std::byte* note = received_.data() + sizeof envelope;
    Letter letter{envelope.header,
                  {reinterpret_cast<const char*>(note), envelope.note_bytes},
                  Payload::of_size(envelope.payload_bytes)};
    if (letter.payload.size <= kMaxEnclosedBytes) {
      std::copy_n(note + envelope.note_bytes, letter.payload.size, letter.payload.bytes.get());
    } else {
      transfer(receiving_, kPayloadSlot, letter.payload.bytes.get(), letter.payload.size);
    }
    handlers_.deliver(std::move(letter));
    return envelope.kind;
  }

  void receive_all() {
    pthread_setname_np(pthread_self(), "hotstart-recv");
    try {
      Envelope::Kind kind = receive();
      while (kind == Envelope::Kind::Letter) kind = receive();
      if (kind == Envelope::Kind::Farewell) {
        handlers_.lose(process_, "it has left");
        return post(Envelope::Kind::Confirmation, {}, [this] { settle(); });
      }
    } catch (const std::exception& error) {
      handlers_.lose(process_, cause_in(error));
    }
    settle();
  }

  void settle() {
    const Lock lock(mutex_);
    is_settled_ = true;
    changed_.notify_all();
  }

  gloo::transport::Context& context_;
  const int process_;
  const Transport::Handlers& handlers_;
  std::vector<std::byte> sent_ = std::vector<std::byte>(kMaxEnvelopeBytes), received_ = sent_;  // Each thread's own.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Outgoing> outbox_;
  UnboundBuffer* sending_ = nullptr;
  UnboundBuffer* receiving_ = nullptr;
  bool is_settled_ = false;  // The peer needs nothing more from this side.
  bool is_closed_ = false;

  std::jthread sender_, receiver_;
};

std::shared_ptr<gloo::transport::Device> listen_at(const std::string& address) try {
  const BlockedPipeSignal blocked;
  return gloo::transport::tcp::CreateDevice(address.c_str());
} catch (const std::exception& error) {
  throw Error(StatusCode::Unavailable, fmt::format("cannot listen at the address '{}': {}", address, cause_in(error)));
}

std::chrono::milliseconds left_until(Clock::time_point deadline) {
  return std::max(std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()), std::chrono::milliseconds(1));
}

}  // namespace

struct Transport::State {
  std::shared_ptr<gloo::transport::Device> device;
  std::shared_ptr<gloo::transport::Context> context;
  std::vector<int> ranks;
  Handlers handlers;
  std::vector<std::unique_ptr<Link>> links;  // By process; null for this one.
};

Transport::Transport(const Rendezvous& rendezvous, int own_ranks, std::chrono::nanoseconds timeout)
    : state_(std::make_unique<State>()) {
  const auto& [self, processes, store, address] = rendezvous;
  const Clock::time_point deadline = Clock::now() + timeout;
  state_->device = listen_at(address);
  state_->context = state_->device->createContext(self, processes);
  // Gloo waits five times as long for a connection.
  state_->context->setTimeout(left_until(deadline) / 5 + std::chrono::milliseconds(1));

  Card own{kProtocol, own_ranks, std::vector<std::string>(processes)};
  for (int process = 0; process < processes; ++process) {
    if (process == self) continue;
    const std::vector<char> bytes = state_->context->createPair(process)->address().bytes();
    own.addresses[process].assign(bytes.begin(), bytes.end());
  }
  const auto key_of = [](int process) { return fmt::format("process-{}", process); };
  require(store.put(key_of(self), own.encode()));

  std::vector<Card> cards(processes);
  for (int process = 0; process < processes; ++process) {
    const Result<std::string> found = store.get(key_of(process), left_until(deadline));
    if (!found.ok()) {
      throw Error(found.status().code(),
                  fmt::format("process {} has not joined: {}", process, found.status().message()));
    }
    const Card& card = cards[process] = Card::decode(found.value());
    if (card.version != kProtocol || card.ranks < 1)
      invalid({}, "process {} runs another version of Hotstart", process);
    if (std::ssize(card.addresses) != processes) {
      invalid({}, "process {} expects {} processes, but process {} expects {}", process, card.addresses.size(), self,
              processes);
    }
    state_->ranks.push_back(card.ranks);
  }
  for (int process = 0; process < processes; ++process) {
    if (process == self) continue;
    try {
      const std::string& bytes = cards[process].addresses[self];
      state_->context->getPair(process)->connect({bytes.begin(), bytes.end()});
    } catch (const std::exception& error) {
      throw Error(StatusCode::Unavailable, fmt::format("cannot connect to process {}: {}", process, cause_in(error)));
    }
  }
}

Transport::~Transport() {
  std::erase(state_->links, nullptr);
  for (const auto& link : state_->links) link->post(Envelope::Kind::Farewell);
  const Clock::time_point deadline = Clock::now() + kFarewellPatience;
  for (const auto& link : state_->links) link->await_confirmation(deadline);
}

const std::vector<int>& Transport::ranks() const { return state_->ranks; }

void Transport::start(Handlers handlers) {
  state_->handlers = std::move(handlers);
  gloo::transport::Context& context = *state_->context;
  state_->links.resize(context.size);
  for (int process = 0; process < context.size; ++process) {
    if (process != context.rank) state_->links[process] = std::make_unique<Link>(context, process, state_->handlers);
  }
}

void Transport::send(int process, Letter letter, std::function<void()> on_gone) {
  state_->links[process]->post(Envelope::Kind::Letter, std::move(letter), std::move(on_gone));
}

}  // namespace hotstart::collective
