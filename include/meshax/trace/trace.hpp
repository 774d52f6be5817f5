#pragma once

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <meshax/runtime/device.hpp>
#include <meshax/trace/trace_format.hpp>

namespace meshax {

struct trace_options {
  /// The most spans that a device keeps; later ones are dropped. Zero leaves only the NVTX ranges.
  std::size_t max_spans = std::size_t{1} << 18;
};

/// Records a timeline of every stream of the mesh's devices for as long as it lives, and makes NVTX ranges on GPUs.
class trace {
 public:
  /// Collective; blocks until the devices are idle. Time counts from here.
  template <device_mesh Mesh>
  explicit trace(const Mesh& on, const trace_options& options = {}) : trace(detail::access::state(on).devices) {
    start(options);
  }
  trace(const trace&) = delete;
  trace& operator=(const trace&) = delete;

  ~trace() {
    try {
      each_device([&](int i, detail::device_context& device) {
        if (device.tracing() == lines_[i].get()) device.trace_to(nullptr);
      });
    } catch (...) {
      // This is a body. The devices share the timelines, and go on filling them up to their limit.
      lines_.clear();
    }
  }

  /// The spans that this process's devices had no room for.
  std::uint64_t dropped() const {
    std::vector<std::uint64_t> counts(lines_.size());
    each_device([&](int i, detail::device_context& /*device*/) { counts[i] = lines_[i]->dropped(); });
    return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
  }

  /// The timelines of this process's devices, as JSON that Perfetto opens. It involves no other process, so it also
  /// works after a failure. Blocks.
  std::string json() const {
    return detail::concat(detail::trace_opening, local_events().substr(1), detail::trace_closing);
  }

  /// Writes the timelines of all devices to one file, from the process of device 0. Collective; blocks.
  void save(const std::string& path) const {
    const std::string mine = local_events();
    file out(path, devices_->first_local() == 0);
    out.write(detail::trace_opening);
    out.write(std::string_view(mine).substr(1));
    if (!devices_->all_local()) {
      devices_->run([&](int /*i*/, detail::device_context& device) { collect(device, mine, out); });
    }
    out.write(detail::trace_closing);
    out.close();
  }

 private:
  /// Keeps its first error until it is closed, so that the other processes are never left waiting.
  class file {
   public:
    file(std::string path, bool wanted) : path_(std::move(path)) {
      if (wanted) handle_.reset(std::fopen(path_.c_str(), "wb"));
      note(!wanted || handle_);
    }
    void write(std::string_view text) {
      if (handle_) note(std::fwrite(text.data(), 1, text.size(), handle_.get()) == text.size());
    }
    void close() {
      if (handle_) note(std::fclose(handle_.release()) == 0);
      detail::require(error_ == 0, "trace::save: cannot write ", path_, ": ", std::generic_category().message(error_));
    }

   private:
    struct closer {
      void operator()(std::FILE* handle) const { std::fclose(handle); }
    };
    void note(bool succeeded) { error_ = succeeded || error_ != 0 ? error_ : errno; }

    std::string path_;
    std::unique_ptr<std::FILE, closer> handle_;
    int error_ = 0;
  };

  explicit trace(std::shared_ptr<detail::cluster> devices)
      : devices_(std::move(devices)), lines_(devices_->local_size()) {}

  void start(const trace_options& options) {
    each_device([](int /*i*/, detail::device_context& device) {
      detail::require(device.tracing() == nullptr, "these devices are already being traced");
    });
    devices_->run([&](int i, detail::device_context& device) {
      device.synchronize();
      lines_[i] = std::make_shared<detail::timeline>(device.link().make_timer(), options.max_spans);
      // Machines' clocks differ, so each counts from a barrier. The first one absorbs the skew and connects.
      const char nothing = 0;
      for (int round = 0; round < 2 && !devices_->all_local(); ++round) {
        device.gather_on_host({"starting a trace"}, devices_->everyone(device.id()), std::span(&nothing, 1));
      }
    });
    origin_ = detail::now_ns();
    each_device([&](int i, detail::device_context& device) { device.trace_to(lines_[i]); });
  }

  /// Unlike cluster::run, it leaves no span and works on a failed link.
  void each_device(detail::function_ref<void(int, detail::device_context&)> work) const {
    const detail::run_failure failure = devices_->threads().run(
        [&](int i) { devices_->local(i).backend()->as_current([&] { work(i, devices_->local(i)); }); });
    if (failure.cause) std::rethrow_exception(failure.cause);
  }

  std::string local_events() const {
    std::vector<std::string> texts(lines_.size());
    each_device([&](int i, detail::device_context& device) {
      // Not a stream_watchdog: a GPU may still be working off its stream after the link has failed.
      const detail::deadline limit(device.options().deadline);
      const auto watch = [&] { limit.check("waiting for the traced work: a kernel or a peer has stalled"); };
      texts[i] =
          detail::trace_events(device.id(), device.backend()->name(), *lines_[i], lines_[i]->resolved(watch), origin_);
    });
    std::string all;
    for (const std::string& text : texts) all += text;
    return all;
  }

  /// One process at a time, so that device 0 never holds more than one other's events.
  void collect(detail::device_context& device, const std::string& mine, file& out) const {
    const detail::operation op{"trace::save"};
    const std::uint64_t length = mine.size();
    const auto lengths = device.gather_on_host(op, devices_->everyone(device.id()), std::span(&length, 1));
    for (int id = 1; id < devices_->size(); ++id) {
      if (device.id() != 0 && device.id() != id) continue;
      const std::string offered = device.id() == 0 ? std::string(lengths[id], ' ') : mine;
      const auto both = device.gather_on_host(op, {{0, id}, device.id() == 0 ? 0 : 1}, std::span<const char>(offered));
      out.write({both.data() + lengths[id], lengths[id]});
    }
  }

  std::shared_ptr<detail::cluster> devices_;
  std::vector<std::shared_ptr<detail::timeline>> lines_;
  std::int64_t origin_ = 0;
};

/// Names a part of a body, from here to the end of the scope. On a GPU it covers the host's time and that of the work
/// enqueued on the compute stream. Without a trace it does nothing.
class trace_scope {
 public:
  template <device_mesh Mesh>
  trace_scope(const device<Mesh>& self, std::string_view name)
      : span_(detail::access::state(self).context.tracing(), name) {}

 private:
  detail::traced span_;
};

}  // namespace meshax
