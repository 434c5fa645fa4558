#include "collective/remote.h"

#include <algorithm>
#include <cstring>

#include "collective/digest.h"

namespace hotstart::collective {
namespace {

/// Up to this size, every process gets all partial results of an all-reduce, which saves a second round.
constexpr int64_t kMaxOneRoundBytes = 32 << 10;

[[noreturn]] void refuse_damaged() { throw Error(StatusCode::DataLoss, "a message from another process is damaged"); }

/// A place in a payload. Without a payload it only counts.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(const Payload& payload) : bytes_(payload.bytes.get()), size_(payload.size) {}

  int64_t used() const { return used_; }

  std::byte* take(int64_t size) {
    const int64_t at = round_up(used_, 16);
    if (size < 0 || size > size_ - at) refuse_damaged();
    used_ = at + size;
    return bytes_ != nullptr ? bytes_ + at : nullptr;
  }

 private:
  std::byte* bytes_ = nullptr;
  int64_t size_ = INT64_MAX;
  int64_t used_ = 0;
};

/// Calls `write` twice: to count, and to fill.
template <class Write>
Payload make_payload(const Write& write) {
  Cursor counter;
  write(counter);
  Payload payload = Payload::of_size(round_up(counter.used(), 16));
  Cursor cursor(payload);
  write(cursor);
  return payload;
}

/// Comes before the bytes of a piece.
struct Label {
  static constexpr int64_t kAll = -1, kEnd = -2;

  int64_t target = kEnd;  // A member.
  int64_t to = 0, bytes = 0;
};

/// Returns when the letters have left, so that a process may end as soon as it has its own results.
class Outbox {
 public:
  explicit Outbox(Seat& seat) : seat_(seat) {}

  void send(int rank, Letter letter) {
    const auto& is_gone = flags_[rank] = std::make_shared<std::atomic<bool>>(false);
    seat_.world().send(seat_.world().process_of(rank), std::move(letter), [is_gone, run = seat_.shared_run()] {
      is_gone->store(true);
      run->ring();
    });
  }

  void drain(const Call& call, const Worker& worker) {
    Seat::Wait wait{call, worker.is_interrupted};
    wait.is_done = [&](int rank) { return flags_.at(rank)->load() || seat_.run().end_of(rank); };
    for (const auto& [rank, is_gone] : flags_) wait.ranks.push_back(rank);
    seat_.await(wait);
  }

 private:
  Seat& seat_;
  std::map<int, std::shared_ptr<std::atomic<bool>>> flags_;
};

class Leader {
 public:
  Leader(const Job& job, std::span<void* const* const> bindings)
      : job_(job), circle_(job.circle), bindings_(bindings), own_(circle_.part_of[circle_.self]) {}

  void run() const {
    const size_t exchanges = job_.call.result_bytes.size();
    const std::vector<Payload> first = swap([&](int part, Cursor& out) {
      for (size_t i = 0; i < exchanges; ++i) {
        if (exchange(i).reduces()) {
          write_partials(i, part, out);
        } else if (part != own_) {
          write_pieces(i, part, out);
        }
      }
    });
    std::vector<Cursor> in(first.begin(), first.end());
    bool has_second_round = false;
    for (size_t i = 0; i < exchanges; ++i) {
      for (const int member : members(own_)) {
        if (job_.gets_nothing(i, member)) job_.worker.clear(result(member, i), job_.call.result_bytes[i]);
      }
      exchange(i).reduces() ? fold_partials(i, in) : place_pieces(i, in);
      has_second_round |= is_shared_out(i);
    }
    if (has_second_round) gather_shares();
  }

 private:
  const graph::Exchange& exchange(size_t i) const { return job_.call.exchanges()[i]; }
  int parts() const { return static_cast<int>(circle_.parts.size()); }
  const std::vector<int>& members(int part) const { return circle_.parts[part].members; }
  std::byte* operand(int member, size_t i) const { return job_.operand(bindings_[member], i); }
  std::byte* result(int member, size_t i) const { return job_.result(bindings_[member], i); }
  Folder folder(size_t i) const { return {job_.worker, exchange(i), job_.call.result_bytes[i], 1}; }

  /// Between two processes, two rounds would move no fewer bytes than one.
  bool is_shared_out(size_t i) const {
    return exchange(i).kind == Kind::AllReduce && parts() > 2 && job_.call.operand_bytes[i] > kMaxOneRoundBytes;
  }

  /// Sends each other part what `write` makes for it. Returns what each has sent here, once all agree on the call.
  template <class Write>
  std::vector<Payload> swap(const Write& write) const {
    Seat& seat = job_.seat;
    std::vector<Payload> payloads(parts());
    Outbox outbox(seat);
    const std::string note = job_.description();
    for (int step = 1; step <= parts(); ++step) {
      const int part = (own_ + step) % parts();
      Payload payload = make_payload([&](Cursor& out) { write(part, out); });
      if (part == own_) {
        payloads[part] = std::move(payload);
      } else {
        outbox.send(circle_.parts[part].leader,
                    {seat.header_for(circle_.topic, job_.fingerprint()), note, std::move(payload)});
      }
    }

    Seat::Wait wait{job_.call, job_.worker.is_interrupted};
    wait.is_done = [&](int rank) {
      const int part = circle_.part_of[std::ranges::find(circle_.ranks, rank) - circle_.ranks.begin()];
      return seat.run().has_letter(circle_.topic, circle_.parts[part].leader);
    };
    std::ranges::copy_if(circle_.ranks, std::back_inserter(wait.ranks),
                         [&](int rank) { return !seat.world().is_local(rank); });
    wait.meeting = circle_.meeting;
    seat.await(wait);
    for (int part = 0; part < parts(); ++part) {
      if (part == own_) continue;
      Letter letter = seat.run().take_letter(circle_.topic, circle_.parts[part].leader);
      if (letter.header.fingerprint != job_.fingerprint()) {
        seat.fail_on_mismatch(seat.rank(), note, letter.header.sender, letter.note);
      }
      payloads[part] = std::move(letter.payload);
    }
    outbox.drain(job_.call, job_.worker);
    return payloads;
  }

  /// Calls `f(piece, member)` on each run of a reduction that `part` finishes, with the first member that gets it.
  template <class F>
  void for_each_range(size_t i, int part, const F& f) const {
    const int64_t bytes = job_.call.result_bytes[i];
    if (exchange(i).kind == Kind::ReduceScatter) {
      for (const int member : members(part)) f(Piece{member * bytes, 0, bytes}, member);
    } else if (exchange(i).kind == Kind::Reduce) {
      if (circle_.part_of[exchange(i).root] == part) f(Piece{0, 0, bytes}, static_cast<int>(exchange(i).root));
    } else {
      f(is_shared_out(i) ? share_of(bytes, folder(i).tile_bytes(), part, parts()) : Piece{0, 0, bytes},
        members(part)[0]);
    }
  }

  /// A lone member's operand is its process's partial result.
  bool has_own_partials() const { return members(own_).size() > 1; }

  void write_partials(size_t i, int part, Cursor& out) const {
    if (part == own_ && !has_own_partials()) return;
    for_each_range(i, part, [&](Piece range, int /*member*/) {
      std::byte* to = out.take(range.bytes);
      const auto term = [&](int k) { return operand(members(own_)[k], i) + range.from; };
      if (to != nullptr) folder(i).fold(static_cast<int>(members(own_).size()), term, to, range.bytes);
    });
  }

  void fold_partials(size_t i, std::vector<Cursor>& in) const {
    std::vector<const std::byte*> terms(parts());
    for_each_range(i, own_, [&](Piece range, int member) {
      for (int part = 0; part < parts(); ++part) {
        const bool is_operand = part == own_ && !has_own_partials();
        terms[part] = is_operand ? operand(circle_.self, i) + range.from : in[part].take(range.bytes);
      }
      std::byte* to = result(member, i) + range.to;
      folder(i).fold(parts(), [&](int part) { return terms[part]; }, to, range.bytes);
      if (exchange(i).kind == Kind::AllReduce) place(i, {Label::kAll, range.to, range.bytes}, to);
    });
  }

  void gather_shares() const {
    const auto for_each_share = [&](int part, const auto& f) {
      for (size_t i = 0; i < job_.call.result_bytes.size(); ++i) {
        if (is_shared_out(i)) for_each_range(i, part, [&](Piece range, int member) { f(i, range, member); });
      }
    };
    const std::vector<Payload> shares = swap([&](int part, Cursor& out) {
      if (part == own_) return;
      for_each_share(own_, [&](size_t i, Piece range, int member) {
        if (std::byte* to = out.take(range.bytes)) std::copy_n(result(member, i) + range.to, range.bytes, to);
      });
    });
    for (int part = 0; part < parts(); ++part) {
      if (part == own_) continue;
      Cursor in(shares[part]);
      for_each_share(part, [&](size_t i, Piece range, int /*member*/) {
        place(i, {Label::kAll, range.to, range.bytes}, in.take(range.bytes));
      });
    }
  }

  /// Calls `f(label, bytes)` on all that this process's members give those of `part`. What all get comes once.
  template <class F>
  void for_each_parcel(size_t i, int part, const F& f) const {
    const bool is_for_all = exchange(i).kind == Kind::AllGather || exchange(i).kind == Kind::Broadcast;
    for (const int source : members(own_)) {
      for (const int target : std::span(members(part)).first(is_for_all ? 1 : members(part).size())) {
        for_each_piece(job_, i, source, target, bindings_[source], [&](Piece piece) {
          f(Label{is_for_all ? Label::kAll : target, piece.to, piece.bytes}, operand(source, i) + piece.from);
        });
      }
    }
  }

  void write_pieces(size_t i, int part, Cursor& out) const {
    const auto write = [&](const Label& label, const std::byte* bytes) {
      if (std::byte* to = out.take(sizeof label)) std::memcpy(to, &label, sizeof label);
      if (std::byte* to = out.take(label.bytes)) std::copy_n(bytes, label.bytes, to);
    };
    for_each_parcel(i, part, write);
    write({}, nullptr);
  }

  void place_pieces(size_t i, std::vector<Cursor>& in) const {
    for (int part = 0; part < parts(); ++part) {
      if (part == own_) {
        for_each_parcel(i, part, [&](const Label& label, const std::byte* bytes) { place(i, label, bytes); });
        continue;
      }
      for (Label label; std::memcpy(&label, in[part].take(sizeof label), sizeof label), label.target != Label::kEnd;) {
        place(i, label, in[part].take(label.bytes));
      }
    }
  }

  void place(size_t i, const Label& label, const std::byte* bytes) const {
    if (label.to < 0 || label.to > job_.call.result_bytes[i] - label.bytes) {
      refuse_damaged();
    }
    for (const int member : members(own_)) {
      std::byte* to = result(member, i) + label.to;
      if ((label.target == Label::kAll || label.target == member) && to != bytes)
        job_.worker.copy(to, bytes, label.bytes, false);
    }
  }

  const Job& job_;
  const Circle& circle_;
  std::span<void* const* const> bindings_;
  int own_;
};

/// Even, and so never a group's.
uint64_t topic_of(const graph::Exchange& transfer, int receiver) {
  return digest_of(Dims{transfer.channel, receiver}) << 2 | 2;
}

}  // namespace

void work_across_processes(const Job& job, std::span<void* const* const> bindings) { Leader(job, bindings).run(); }

void send(const Call& call, const std::byte* operand, Seat& seat, Worker& worker) {
  const graph::Exchange& transfer = call.exchanges()[0];
  const auto found = std::ranges::find(transfer.sources, seat.position());
  if (found == transfer.sources.end()) return;
  const int receiver = seat.team().members[found - transfer.sources.begin()];
  Letter letter{seat.header_for(topic_of(transfer, receiver), call.fingerprint), describe(call),
                Payload::of_size(call.operand_bytes[0])};
  std::copy_n(operand, letter.payload.size, letter.payload.bytes.get());
  if (seat.world().is_local(receiver)) return seat.run().deliver(std::move(letter));
  Outbox outbox(seat);
  outbox.send(receiver, std::move(letter));
  outbox.drain(call, worker);
}

void receive(const Call& call, std::byte* result, Seat& seat, Worker& worker) {
  const graph::Exchange& transfer = call.exchanges()[0];
  const int64_t source = seat.position() < std::ssize(transfer.sources) ? transfer.sources[seat.position()] : -1;
  if (source < 0) return worker.clear(result, call.result_bytes[0]);
  const int sender = seat.team().members[source];
  const uint64_t topic = topic_of(transfer, seat.rank());
  seat.await({call, worker.is_interrupted, [&](int rank) { return seat.run().has_letter(topic, rank); }, {sender}});
  const Letter letter = seat.run().take_letter(topic, sender);
  if (letter.header.fingerprint != call.fingerprint || letter.payload.size != call.result_bytes[0]) {
    seat.fail_on_mismatch(seat.rank(), describe(call), sender, letter.note);
  }
  std::copy_n(letter.payload.bytes.get(), letter.payload.size, result);
}

}  // namespace hotstart::collective
