#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <meshax/runtime/device_backend.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax {

struct device_options {
  /// How long any one wait for another device, or for a stream, may take.
  std::chrono::milliseconds deadline = std::chrono::minutes(10);

  /// Verifies what types cannot: that replicas are equal, and that processes agree on each collective. Slow.
  bool checked = false;
};

/// Bytes of array data that one device has exchanged. Counts, shapes and other bookkeeping are left out.
struct traffic {
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_from_host = 0;
  std::uint64_t bytes_to_host = 0;
};

namespace detail {

/// Ends a wait for a stream when the link fails or the deadline passes.
class stream_watchdog {
 public:
  stream_watchdog(transport& link, std::chrono::milliseconds deadline, std::string_view awaited)
      : link_(link), deadline_(deadline), awaited_(awaited) {}

  void operator()() const {
    link_.check_health();
    if (std::chrono::steady_clock::now() - start_ < deadline_) return;
    const std::string reason = concat("gave up after ", deadline_.count(), " ms waiting for ", awaited_,
                                      link_.awaited(), ": a kernel or a peer has stalled");
    link_.give_up(reason);
    fail(reason, "; raise device_options::deadline if that is normal");
  }

 private:
  transport& link_;
  std::chrono::milliseconds deadline_;
  std::string_view awaited_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// One of this process's devices, free of types.
class alignas(128) device_context {
 public:
  device_context(int id, std::shared_ptr<device_backend> backend, std::unique_ptr<transport> link,
                 const device_options& options)
      : id_(id), options_(options), backend_(std::move(backend)), link_(std::move(link)) {}

  int id() const { return id_; }
  const device_options& options() const { return options_; }
  const std::shared_ptr<device_backend>& backend() const { return backend_; }
  transport& link() const { return *link_; }

  /// Null unless the device is being traced.
  timeline* tracing() const { return timeline_.get(); }
  void trace_to(std::shared_ptr<timeline> line) { timeline_ = std::move(line); }

  traffic counters() const { return {sent_.load(), received_.load(), from_host_.load(), to_host_.load()}; }
  void count_exchange(std::uint64_t sent, std::uint64_t received) {
    sent_.fetch_add(sent, std::memory_order_relaxed);
    received_.fetch_add(received, std::memory_order_relaxed);
  }
  void count_host_copy(std::uint64_t from_host, std::uint64_t to_host) {
    from_host_.fetch_add(from_host, std::memory_order_relaxed);
    to_host_.fetch_add(to_host, std::memory_order_relaxed);
  }

  void upload(std::byte* to, const std::byte* host, std::size_t bytes) {
    const traced span(tracing(), "upload");
    if (bytes != 0) backend_->upload(to, host, bytes, watch());
  }
  void download(std::byte* host, const std::byte* from, std::size_t bytes) {
    const traced span(tracing(), "download");
    if (bytes != 0) backend_->download(host, from, bytes, watch());
    link_->check_health();
  }
  void synchronize() {
    const traced span(tracing(), "synchronize");
    backend_->synchronize(watch());
    link_->check_health();
  }

  /// Counts the asynchronous collectives that the current body has started and not waited for.
  void count_pending(int change) { pending_ += change; }
  void forget_pending() { pending_ = 0; }
  void require_nothing_pending() {
    if (pending_ <= 0) return;
    link_->abandon();
    fail("the body left a collective unfinished; call wait() on every pending before the body returns");
  }

  /// Every member's `mine`, one after the other. Collective; blocks.
  template <element T>
  std::vector<T> gather_on_host(const operation& op, const device_group& group, std::span<const T> mine) {
    const traced span(tracing(), op.name);
    std::vector<T> all(mine.size() * group.members.size());
    link_->exchange_on_host(op, group, std::as_bytes(mine), std::as_writable_bytes(std::span(all)));
    return all;
  }

 private:
  stream_watchdog watch() const { return {*link_, options_.deadline, "the compute stream"}; }

  int id_;
  int pending_ = 0;
  device_options options_;
  std::shared_ptr<device_backend> backend_;
  std::unique_ptr<transport> link_;
  std::shared_ptr<timeline> timeline_;
  std::atomic<std::uint64_t> sent_ = 0;
  std::atomic<std::uint64_t> received_ = 0;
  std::atomic<std::uint64_t> from_host_ = 0;
  std::atomic<std::uint64_t> to_host_ = 0;
};

/// The transfers of one operation. Declare it after their buffers: if it is destroyed before finish, it withdraws the
/// transfers, so that no other device touches memory that is being freed.
class exchange {
 public:
  exchange(device_context& device, const operation& op) : device_(&device), op_(op) {}
  exchange(exchange&& other) noexcept
      : device_(other.device_), op_(other.op_), last_(other.last_), open_(std::exchange(other.open_, false)) {}
  exchange& operator=(exchange&&) = delete;
  ~exchange() {
    if (open_) device_->link().abandon();
  }

  ticket post(const device_group& group, std::span<const transfer> transfers) {
    post_uncounted(group, transfers);
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    for (const transfer& t : transfers) (t.sends ? sent : received) += t.bytes;
    device_->count_exchange(sent, received);
    return last_;
  }

  ticket post_uncounted(const device_group& group, std::span<const transfer> transfers) {
    if (group.size() == 1) return last_;
    open_ = true;
    const auto start = [&] { return last_ = device_->link().post(op_, group, transfers); };
    device_->tracing() == nullptr || transfers.empty() ? void(start()) : trace_post(group, transfers, start);
    return last_;
  }

  /// Says whether the transport took the call.
  bool post_native(const device_group& group, const native_collective& call) {
    if (group.size() == 1) return false;
    const bool was_open = std::exchange(open_, true);
    std::optional<ticket> posted;
    const auto start = [&] { return (posted = device_->link().post_native(op_, group, call)).value_or(0); };
    device_->tracing() == nullptr ? void(start()) : trace_post(group, {}, start);
    open_ = was_open || posted.has_value();
    last_ = posted.value_or(last_);
    return posted.has_value();
  }

  void join(ticket posted) {
    if (posted == 0) return;
    const traced span(device_->tracing(), "wait");
    device_->link().join(posted);
    if (timeline* line = device_->tracing()) line->note_joined(posted);
  }

  /// Orders the compute stream after everything posted.
  void finish() {
    join(last_);
    open_ = false;
  }

 private:
  [[gnu::cold, gnu::noinline]] void trace_post(const device_group& group, std::span<const transfer> transfers,
                                               function_ref<ticket()> start) {
    std::string details = concat("\"devices\":", group.size());
    for (const bool sends : {true, false}) {
      std::uint64_t bytes = 0;
      std::string peers;
      for (const transfer& t : transfers) {
        if (t.sends != sends) continue;
        bytes += t.bytes;
        peers += concat(peers.empty() ? "" : ",", t.peer);
      }
      if (peers.empty()) continue;
      details +=
          concat(sends ? ",\"sent\":" : ",\"received\":", bytes, sends ? ",\"to\":[" : ",\"from\":[", peers, "]");
    }
    const traced span(device_->tracing(), concat("post ", op_.name));
    device_->tracing()->transfer(op_.name, std::move(details), start);
  }

  device_context* device_;
  operation op_;
  ticket last_ = 0;
  bool open_ = false;
};

}  // namespace detail
}  // namespace meshax
