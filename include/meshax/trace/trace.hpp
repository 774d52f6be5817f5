#pragma once

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <meshax/runtime/device.hpp>

namespace meshax {
namespace detail {
class timeline;
}  // namespace detail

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

  MESHAX_INLINE ~trace();

  /// The spans that this process's devices had no room for.
  MESHAX_INLINE std::uint64_t dropped() const;

  /// The timelines of this process's devices, as JSON that Perfetto opens. It involves no other process, so it also
  /// works after a failure. Blocks.
  MESHAX_INLINE std::string json() const;

  /// Writes the timelines of all devices to one file, from the process of device 0. Collective; blocks.
  MESHAX_INLINE void save(const std::string& path) const;

 private:
  /// Keeps its first error until it is closed, so that the other processes are never left waiting.
  class file {
   public:
    MESHAX_INLINE file(std::string path, bool wanted);
    void write(std::string_view text) {
      if (handle_) note(std::fwrite(text.data(), 1, text.size(), handle_.get()) == text.size());
    }
    MESHAX_INLINE void close();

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

  MESHAX_INLINE void start(const trace_options& options);

  /// Unlike cluster::run, it leaves no span and works on a failed link.
  MESHAX_INLINE void each_device(detail::function_ref<void(int, detail::device_context&)> work) const;

  MESHAX_INLINE std::string local_events() const;

  /// One process at a time, so that device 0 never holds more than one other's events.
  MESHAX_INLINE void collect(detail::device_context& device, const std::string& mine, file& out) const;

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

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/trace/impl/trace.ipp>
#endif
