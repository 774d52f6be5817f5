#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <meshax/core/mesh_shape.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax {
namespace detail {

/// How the library reaches the parts of public types that callers do not need.
struct access {
  template <class T>
  static auto& state(T& object) {
    return object.state_;
  }
  template <class T>
  static const auto& devices(const T& object) {
    return object.devices_;
  }
  template <class T>
  static const auto& trail(const T& object) {
    return object.trail_;
  }
  template <class T, class... Args>
  static T make(Args&&... args) {
    return T(std::forward<Args>(args)...);
  }
};

struct mesh_state {
  std::shared_ptr<cluster> devices;
  mesh_shape shape;

  friend bool operator==(const mesh_state&, const mesh_state&) = default;
};

}  // namespace detail

/// Devices with their threads, streams and links, from `cpu::devices` or `gpu::devices`. Copies share them, and so do
/// the meshes made from them.
template <platform Platform>
class device_set {
 public:
  using platform_type = Platform;

  int size() const { return state_->size(); }

 private:
  friend detail::access;
  explicit device_set(std::shared_ptr<detail::cluster> devices) : state_(std::move(devices)) {}

  std::shared_ptr<detail::cluster> state_;
};

/// Devices arranged along named axes, and numbered in row-major order. Copies share the devices.
template <platform Platform, axis_tag... Axes>
class mesh {
 public:
  using platform_type = Platform;
  using axes_type = axes<Axes...>;

  int size() const { return state_.devices->size(); }

  /// The devices of this process are `first_local()` and the `local_size() - 1` after it.
  int first_local() const { return state_.devices->first_local(); }
  int local_size() const { return state_.devices->local_size(); }

  device_set<Platform> devices() const { return detail::access::make<device_set<Platform>>(state_.devices); }

  /// What a local device is: "CPU thread", or a GPU's number and name.
  std::string device_name(int id) const { return context(id).backend()->name(); }

  /// A local device's compute stream.
  typename Platform::stream stream(int id) const { return Platform::stream_of(*context(id).backend()); }

  /// What a local device has exchanged so far, through any mesh.
  traffic traffic_of(int id) const { return context(id).counters(); }

  /// The bytes that this process's devices have received from other devices so far.
  std::uint64_t bytes_moved() const {
    std::uint64_t total = 0;
    for (int i = 0; i < local_size(); ++i) total += state_.devices->local(i).counters().bytes_received;
    return total;
  }

  /// The device whose exception ended the latest call that failed.
  std::optional<int> failed_device() const {
    const int id = state_.devices->failed_device();
    return id < 0 ? std::nullopt : std::optional(id);
  }

  /// Blocks until the local devices have done all their work. Within one process, it throws if an output of that work
  /// lacked the replication that its spec claimed.
  void synchronize() const {
    state_.devices->run([](int /*i*/, detail::device_context& device) { device.synchronize(); });
    state_.devices->compare_local_replicas();
  }

  /// Frees the memory that the local devices' own pools keep for reuse. Blocks until they are idle.
  void release_unused_memory() const {
    state_.devices->run([](int /*i*/, detail::device_context& device) { device.release_unused_memory(); });
  }

  friend bool operator==(const mesh&, const mesh&) = default;

 private:
  friend detail::access;
  explicit mesh(detail::mesh_state state) : state_(std::move(state)) {}

  detail::device_context& context(int id) const { return state_.devices->local(state_.devices->local_index(id)); }

  detail::mesh_state state_;
};

namespace detail {

template <class T>
inline constexpr bool is_mesh = false;
template <class Platform, class... Axes>
inline constexpr bool is_mesh<mesh<Platform, Axes...>> = true;

struct axis_request {
  std::string_view name;
  int declared;
  int given;
};

MESHAX_INLINE mesh_shape fit_mesh(std::span<const axis_request> requests, int devices);

template <class... Axes>
inline constexpr bool distinct_names = [] {
  [[maybe_unused]] const std::array<std::string_view, sizeof...(Axes)> names{Axes::name()...};
  return ((std::ranges::count(names, Axes::name()) == 1) && ...);
}();

}  // namespace detail

template <class M>
concept device_mesh = detail::is_mesh<M>;

/// Arranges `devices` along `Axes`, with one size for each axis. One size may be `dynamic_size`, to be inferred.
template <axis_tag... Axes, platform Platform>
mesh<Platform, Axes...> make_mesh(const device_set<Platform>& devices, const std::array<int, sizeof...(Axes)>& sizes) {
  static_assert(sizeof...(Axes) >= 1 && sizeof...(Axes) <= max_axes,
                "meshax: a mesh has 1 to 6 axes: make_mesh<x, y>(devices)");
  static_assert(detail::distinct_names<Axes...>,
                "meshax: an axis is used twice; give each axis of a mesh its own name");
  std::size_t next = 0;
  const std::array<detail::axis_request, sizeof...(Axes)> requests{
      {{Axes::name(), Axes::static_size, sizes[next++]}...}};
  return detail::access::make<mesh<Platform, Axes...>>(
      detail::mesh_state{detail::access::state(devices), detail::fit_mesh(requests, devices.size())});
}

/// The same, where at most one axis has no static size.
template <axis_tag... Axes, platform Platform>
mesh<Platform, Axes...> make_mesh(const device_set<Platform>& devices) {
  static_assert((0 + ... + (Axes::static_size == dynamic_size ? 1 : 0)) <= 1,
                "meshax: only one axis size can be inferred; give the sizes: make_mesh<x, y>(devices, {2, 3})");
  return make_mesh<Axes...>(devices, {Axes::static_size...});
}

/// The number of devices along one axis or several.
template <axis_selection... Over, device_mesh Mesh>
int axis_size(const Mesh& on) {
  return detail::access::state(on).shape.size(
      detail::lower_axes<detail::axis_list_of<Over...>, typename Mesh::axes_type>());
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/mesh.ipp>
#endif
