#pragma once

#include <meshax/runtime/body_notes.hpp>
#include <meshax/runtime/mesh.hpp>

namespace meshax {
namespace detail {

struct device_state {
  device_context& context;
  const mesh_state& mesh;

  const device_group& group(const axis_list& over) const {
    return mesh.devices->groups().along(mesh.shape, context.id(), over);
  }
};

}  // namespace detail

/// What a body knows of the device that it runs on. Valid until the body returns, and only on the body's thread.
template <device_mesh Mesh>
class device {
 public:
  using mesh_type = Mesh;
  using platform_type = typename Mesh::platform_type;
  using axes_type = typename Mesh::axes_type;

  device(const device&) = delete;
  device& operator=(const device&) = delete;

  /// The device's number in the mesh.
  int id() const {
    detail::note_learnt<axes_type>();
    return state_.context.id();
  }

  /// The compute stream. On a GPU it converts to cudaStream_t.
  typename platform_type::stream stream() const { return platform_type::stream_of(*state_.context.backend()); }

  /// Blocks until the compute stream is idle. Unlike cudaStreamSynchronize, it notices a failed peer.
  void synchronize() const { state_.context.synchronize(); }

 private:
  friend detail::access;
  device(detail::device_context& context, const detail::mesh_state& on) : state_{context, on} {}

  detail::device_state state_;
};

/// The number of devices along one axis or several.
template <axis_selection... Over, device_mesh Mesh>
int axis_size(const device<Mesh>& self) {
  return detail::access::state(self).mesh.shape.size(
      detail::lower_axes<detail::axis_list_of<Over...>, typename Mesh::axes_type>());
}

/// The device's position along one axis, or along several with the first as the major one.
template <axis_selection... Over, device_mesh Mesh>
int axis_index(const device<Mesh>& self) {
  const detail::device_state& state = detail::access::state(self);
  detail::note_learnt<detail::axis_list_of<Over...>>();
  return state.mesh.shape.index(state.context.id(),
                                detail::lower_axes<detail::axis_list_of<Over...>, typename Mesh::axes_type>());
}

namespace detail {

/// Calls `work(local index, device)` on each local device's thread.
template <device_mesh Mesh, class Work>
void for_each_device(const Mesh& on, const Work& work) {
  const mesh_state& state = access::state(on);
  state.devices->run([&](int i, device_context& context) {
    auto self = access::make<device<Mesh>>(context, state);
    work(i, self);
  });
}

}  // namespace detail
}  // namespace meshax
