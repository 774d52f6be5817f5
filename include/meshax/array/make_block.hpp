#pragma once

// How a body makes blocks, and reads them back.

#include <concepts>
#include <type_traits>

#include <meshax/array/block.hpp>
#include <meshax/array/block_use.hpp>
#include <meshax/array/host_array.hpp>
#include <meshax/array/host_copy.hpp>
#include <meshax/array/replica_claims.hpp>
#include <meshax/runtime/device.hpp>

namespace meshax {
namespace detail {

template <class T, std::size_t Rank, class Mesh>
using fresh_block = block<T, Rank, axis_set<typename Mesh::axes_type>, typename Mesh::platform_type>;

template <class Given, class Otherwise>
using given_or = std::conditional_t<std::is_void_v<Given>, Otherwise, Given>;

template <class Mesh>
device_context& context_of(const device<Mesh>& self) {
  return access::state(self).context;
}

template <any_mdspan View>
block_state borrow_view(const device_context& device, const View& values) {
  using T = typename View::value_type;
  const block_state state{device.backend(), nullptr, const_cast<std::byte*>(as_bytes(values.data_handle())),
                          shape_of(values), sizeof(T)};
  if (byte_size(state.shape, sizeof(T)) == 0) return state;
  require(plan_copy(state.at(whole(state.shape)), {state.data, byte_strides_of(values)}, state.shape, sizeof(T))
              .contiguous(),
          "the buffer of shape ", state.shape, " is not dense and row-major");
  device.backend()->check_pointer(state.data);
  return state;
}

}  // namespace detail

/// An uninitialised block that may vary along every axis.
template <element T, device_mesh Mesh, std::integral... I>
detail::fresh_block<T, sizeof...(I), Mesh> empty(const device<Mesh>& self, I... extents) {
  return detail::access::make<detail::fresh_block<T, sizeof...(I), Mesh>>(
      detail::allocate_block(detail::context_of(self).backend(), detail::make_dims(extents...), sizeof(T)));
}

/// The same, with every byte zero.
template <element T, device_mesh Mesh, std::integral... I>
detail::fresh_block<T, sizeof...(I), Mesh> zeros(const device<Mesh>& self, I... extents) {
  auto result = empty<T>(self, extents...);
  const detail::block_state& state = detail::access::state(result);
  state.backend->fill(state.data, 0, state.bytes());
  return result;
}

/// An uninitialised block for a result computed from the given ones: it varies along the union of their axes. It has
/// the first one's shape and, unless T is given, its element type.
template <class T = void, any_block First, any_block... Rest>
auto empty_like(const First& first, const Rest&... /*rest*/) {
  using U = detail::given_or<T, typename First::value_type>;
  using varying = detail::axis_set<typename First::varying_type, typename Rest::varying_type...>;
  const auto& model = detail::access::state(first);
  return detail::access::make<block<U, First::rank, varying, typename First::platform_type>>(
      detail::allocate_block(model.backend, model.shape, sizeof(U)));
}

/// The same, with every byte zero.
template <class T = void, any_block First, any_block... Rest>
auto zeros_like(const First& first, const Rest&... rest) {
  auto result = empty_like<T>(first, rest...);
  const detail::block_state& state = detail::access::state(result);
  state.backend->fill(state.data, 0, state.bytes());
  return result;
}

/// The caller's own dense memory on this device as a block, without a copy. It must outlive the work on it.
template <device_mesh Mesh, viewable Memory>
auto borrow(const device<Mesh>& self, Memory&& memory) {
  static_assert(detail::outlives_call<Memory>, "meshax: a temporary container cannot be borrowed; name it first");
  if constexpr (detail::check_memory<typename Mesh::platform_type, Memory>()) {
    const auto values = detail::as_view(memory);
    using view_type = decltype(values);
    // The memory may be that of a block whose type says that it is replicated.
    if constexpr (!std::is_const_v<typename view_type::element_type>) detail::note_learnt<typename Mesh::axes_type>();
    return detail::access::make<detail::fresh_block<typename view_type::element_type, view_type::rank(), Mesh>>(
        detail::borrow_view(detail::context_of(self), values));
  }
}

/// A copy of host memory on this device. Blocks.
template <device_mesh Mesh, viewable Host>
  requires(!memory_tree<Host>)
auto to_device(const device<Mesh>& self, const Host& host) {
  if constexpr (detail::check_host_memory<Host>()) {
    const auto values = detail::as_view(host);
    using T = typename decltype(values)::value_type;
    detail::device_context& context = detail::context_of(self);
    detail::block_state state = detail::allocate_block(context.backend(), detail::shape_of(values), sizeof(T));
    detail::copy_from_host(context, state, {detail::as_bytes(values.data_handle()), detail::byte_strides_of(values)});
    return detail::access::make<detail::fresh_block<T, decltype(values)::rank(), Mesh>>(std::move(state));
  }
}

template <device_mesh Mesh, memory_tree Tree>
auto to_device(const device<Mesh>& self, const Tree& tree) {
  const auto upload = [&](const auto& host) { return meshax::to_device(self, host); };
  return detail::replace_leaves<detail::memory_leaves>("to_device", upload, tree);
}

/// A copy of one of this device's blocks in host memory. Blocks.
template <device_mesh Mesh, any_block Block>
host_array<typename Block::value_type, Block::rank> to_host(const device<Mesh>& self, const Block& values) {
  detail::require_on(detail::context_of(self), detail::access::state(values), "to_host");
  detail::begin_read("to_host", detail::access::state(values));
  const detail::block_state& state = detail::packed(detail::access::state(values));
  detail::note_learnt<typename Block::varying_type>();
  host_array<typename Block::value_type, Block::rank> result(detail::uninitialised{state.shape});
  detail::copy_to_host(detail::context_of(self), detail::strided_of(result.view()), state, detail::whole(state.shape));
  return result;
}

template <device_mesh Mesh, block_tree Tree>
auto to_host(const device<Mesh>& self, const Tree& tree) {
  const auto download = [&](const auto& values) { return meshax::to_host(self, values); };
  return detail::replace_leaves<detail::block_leaves>("to_host", download, tree);
}

template <any_block Block>
void to_host(const Block& /*values*/) {
  static_assert(!any_block<Block>, "meshax: give the device before a block: to_host(device, block)");
}

/// Copies a block or a slice into another of the same shape on the same device. Does not block.
template <any_block From, class To>
void copy(const From& from, detail::into_argument<To> to) {
  using result =
      block<typename From::value_type, From::rank, typename From::varying_type, typename From::platform_type>;
  if constexpr (detail::check_target<result, To>()) {
    const auto& source = detail::access::state(from);
    const auto& target = detail::access::state(to.target);
    detail::require(source.backend == target.backend, "copy: the blocks are on different devices; use ppermute");
    detail::require(source.shape == target.shape, "copy: the shapes ", source.shape, " and ", target.shape, " differ");
    detail::require(!detail::overlap(source, target), "copy: the blocks overlap");
    [[maybe_unused]] detail::seal carried;
    if constexpr (device_block<From>) carried = detail::seal_on(source);
    detail::begin_read("copy", source);
    detail::begin_write("copy", target);
    if constexpr (device_block<From> && device_block<To>) {
      source.backend->copy_bytes(target.data, source.data, source.bytes());
      if (!detail::is_exposed(target)) detail::put_seal(target, carried);
    } else {
      detail::copy_elements(target, source);
    }
  }
}

/// The same into a new block, which is writable.
template <any_block From>
auto copy(const From& from) {
  auto result = empty_like(from);
  meshax::copy(from, into(result));
  return result;
}

}  // namespace meshax
