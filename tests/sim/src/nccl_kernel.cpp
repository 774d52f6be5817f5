// The device's side of sends, receives and collectives. Data moves only while every party's kernel is running.

#include <cstring>

#include "communicator.hpp"

namespace sim::detail {
namespace {

struct party {
  const nccl_kernel* kernel = nullptr;
  transfer* part = nullptr;

  const std::byte* input() const { return touch(*kernel->running_as, part->input, access_kind::read); }
  std::byte* output() const { return touch(*kernel->running_as, part->output, access_kind::write); }
};

/// The first unfinished transfer that `wanted` accepts in the running kernel of `rank`.
template <class Predicate>
party find_party(const clique& peers, int rank, Predicate wanted) {
  nccl_kernel* kernel = peers.running[rank];
  if (kernel == nullptr || kernel->comm->aborted || kernel->comm->async_error != ncclSuccess) return {};
  for (transfer& t : kernel->transfers) {
    if (!t.done && wanted(t)) return {kernel, &t};
  }
  return {};
}

std::string describe_part(const transfer& t, int rank, bool captured) {
  return std::string(t.name) + " of " + std::to_string(t.count) + " elements of type " + std::to_string(t.type) +
         " on rank " + std::to_string(rank) + (captured ? ", from a graph," : "");
}

std::string describe_part(const party& p) { return describe_part(*p.part, p.kernel->comm->rank, p.kernel->captured); }

void report_mismatch(const party& a, const party& b) {
  violation("nccl mismatch", describe_part(a) + " met " + describe_part(b));
}

bool try_to_buffer(std::deque<parcel>& link, const party& sender) {
  constexpr std::size_t slots = 8;  // NCCL_STEPS
  const std::size_t limit = the_machine().opts.buffered_bytes;
  if (sender.part == nullptr || limit == 0 || sender.part->input.bytes > limit || link.size() == slots) return false;
  parcel& made = link.emplace_back(parcel{*sender.part, sender.kernel->captured});
  if (const std::byte* source = sender.input()) made.bytes.assign(source, source + sender.part->input.bytes);
  return sender.part->done = true;
}

void unpack(const parcel& arrived, int from, const party& receiver) {
  transfer& received = *receiver.part;
  if (arrived.sent.count != received.count || arrived.sent.type != received.type ||
      arrived.captured != receiver.kernel->captured)
    violation("nccl mismatch", describe_part(arrived.sent, from, arrived.captured) + " met " + describe_part(receiver));
  if (std::byte* target = receiver.output())
    std::copy_n(arrived.bytes.begin(), std::min(arrived.bytes.size(), received.output.bytes), target);
  received.done = true;
}

bool try_send(clique& peers, int from, int to) {
  const party sender =
      find_party(peers, from, [to](const transfer& t) { return t.kind == transfer_kind::send && t.peer == to; });
  const party receiver =
      find_party(peers, to, [from](const transfer& t) { return t.kind == transfer_kind::receive && t.peer == from; });
  std::deque<parcel>& link = peers.buffered[{from, to}];
  if (receiver.part == nullptr) return try_to_buffer(link, sender);
  if (!link.empty()) {
    unpack(link.front(), from, receiver);
    link.pop_front();
    return true;
  }
  if (sender.part == nullptr) return false;
  transfer& sent = *sender.part;
  transfer& received = *receiver.part;
  if (sent.count != received.count || sent.type != received.type ||
      sender.kernel->captured != receiver.kernel->captured)
    report_mismatch(sender, receiver);
  const std::byte* source = sender.input();
  std::byte* target = receiver.output();
  const std::size_t bytes = std::min({sent.count * size_of(sent.type), sent.input.bytes, received.output.bytes});
  if (source != nullptr && target != nullptr) std::memmove(target, source, bytes);
  copy_definedness(received.output, sent.input);
  sent.done = received.done = true;
  return true;
}

void run_collective(const std::vector<party>& parties) {
  const transfer& t = *parties.front().part;
  std::vector<const std::byte*> inputs;
  for (const party& p : parties) {
    if (p.part->input.bytes == 0) continue;  // only the root of a broadcast has an input
    inputs.push_back(p.input());
    if (inputs.back() == nullptr) return;
  }
  const std::size_t bytes = t.count * size_of(t.type);
  std::vector<std::byte> result;
  if (t.kind == transfer_kind::all_gather || t.kind == transfer_kind::broadcast) {
    for (const std::byte* input : inputs) result.insert(result.end(), input, input + bytes);
  } else {
    result.resize(t.input.bytes);
    reduce(result.data(), inputs, result.size() / size_of(t.type), t.type, t.op);
  }
  for (std::size_t rank = 0; rank < parties.size(); ++rank) {
    const std::size_t offset = t.kind == transfer_kind::reduce_scatter ? rank * bytes : 0;
    if (std::byte* target = parties[rank].output()) std::memcpy(target, result.data() + offset, t.output.bytes);
  }
}

bool try_collective(const clique& peers) {
  std::vector<party> parties;
  for (int rank = 0; rank < peers.size(); ++rank) {
    parties.push_back(find_party(peers, rank, [](const transfer& t) { return t.is_collective(); }));
    if (parties.back().part == nullptr) return false;
  }
  const auto signature = [](const party& p) {
    return std::tuple(p.part->kind, p.part->count, p.part->type, p.part->op, p.part->peer, p.kernel->captured);
  };
  const auto odd = std::ranges::find_if(parties, [&](const party& p) { return signature(p) != signature(parties[0]); });
  if (odd == parties.end()) {
    run_collective(parties);
  } else {
    report_mismatch(parties[0], *odd);
  }
  for (const party& p : parties) p.part->done = true;
  return true;
}

}  // namespace

progress advance(nccl_kernel& kernel, const operation& op) {
  const communicator& comm = *kernel.comm;
  clique& peers = *comm.peers;
  bool advanced = std::exchange(kernel.running_as, &op) == nullptr;
  peers.running[comm.rank] = &kernel;
  for (const transfer& t : kernel.transfers) {
    if (t.done) continue;
    if (t.is_collective()) {
      advanced |= try_collective(peers);
    } else if (t.kind == transfer_kind::send) {
      advanced |= try_send(peers, comm.rank, t.peer);
    } else {
      advanced |= try_send(peers, t.peer, comm.rank);
    }
  }
  if (std::ranges::all_of(kernel.transfers, &transfer::done)) return progress::done;
  return advanced ? progress::some : progress::none;
}

}  // namespace sim::detail
