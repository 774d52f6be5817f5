#pragma once

// DLPack in. A DLTensor or a managed tensor is borrowed, and must outlive the work on it. A dlpack_ptr is taken over:
// its deleter is called once the last block over it is gone and the device's work is done, for which the thread that
// drops that block waits. The producer must have ordered its work before the device's stream, as DLPack's protocol
// asks.

#include <concepts>
#include <memory>
#include <ranges>
#include <type_traits>
#include <utility>

#include <meshax/array/make_block.hpp>
#include <meshax/array/replica_check.hpp>
#include <meshax/array/sharded_array.hpp>
#include <meshax/interop/dlpack_checks.hpp>
#include <meshax/runtime/executor.hpp>
#include <meshax/runtime/handover.hpp>

namespace meshax {
namespace detail {

template <class T>
concept borrowed_tensor = std::same_as<T, DLTensor> || managed_tensor<T>;

template <class T>
concept owned_tensor =
    managed_tensor<typename T::element_type> && std::same_as<T, dlpack_ptr<typename T::element_type>>;

template <class T>
concept any_tensor = borrowed_tensor<std::remove_cvref_t<T>> || owned_tensor<std::remove_cvref_t<T>>;

template <class Platform>
int gpu_under([[maybe_unused]] device_backend& backend) {
  if constexpr (Platform::on_host) {
    return -1;
  } else {
    return handover<Platform>::gpu_of(backend);
  }
}

inline block_state block_over(const std::shared_ptr<device_backend>& backend, const tensor_layout& layout,
                              std::size_t element_bytes) {
  require(layout.dense(), "from_dlpack: the tensor of shape ", layout.shape, " has strides ", layout.strides,
          ", and a block is dense and row-major; make it contiguous, or take it as a view");
  if (layout.data != nullptr) backend->check_pointer(layout.data);
  return {backend, nullptr, layout.data, layout.shape, element_bytes};
}

/// Ties the tensor's life to the block's.
template <class Platform, class Managed>
void give_to_block(block_state& values, dlpack_ptr<Managed> tensor) {
  struct foreign_storage {
    buffer none;
    std::shared_ptr<const void> owner;
  };
  std::shared_ptr<const void> owner = std::move(tensor);
  if constexpr (!Platform::on_host) owner = handover<Platform>::borrow(values.backend, std::move(owner));
  const auto storage = std::make_shared<foreign_storage>(foreign_storage{buffer(values.backend), std::move(owner)});
  values.storage = {storage, &storage->none};
}

template <class Tensor, class Holder>
constexpr bool check_ownership() {
  constexpr bool fits = !owned_tensor<std::remove_cvref_t<Tensor>> || !std::is_lvalue_reference_v<Holder>;
  static_assert(fits,
                "meshax: from_dlpack takes a dlpack_ptr over; pass it with std::move, or pass *pointer to borrow");
  return fits;
}

template <class T, std::size_t Rank>
auto view_over(const tensor_layout& layout) {
  dims bytes = layout.strides;
  for (int d = 0; d < bytes.rank; ++d) bytes[d] = greater(bytes[d], 1) * index_t{sizeof(T)};
  using extents_type = cuda::std::dextents<index_t, Rank>;
  return cuda::std::mdspan<T, extents_type, cuda::std::layout_stride>(
      make_strided_view(reinterpret_cast<T*>(layout.data), layout.shape, bytes, std::make_index_sequence<Rank>{}));
}

}  // namespace detail

/// A strided mdspan of a tensor in host memory, as vmap and shard take.
template <element T, std::size_t Rank, detail::borrowed_tensor Tensor>
auto from_dlpack(const Tensor& tensor) {
  return detail::view_over<T, Rank>(detail::checked_layout(tensor, detail::request_for<T, Rank>(-1)));
}

/// The same for use on `stream`. With a CUDA stream, the tensor must lie on the current GPU.
template <element T, std::size_t Rank, detail::borrowed_tensor Tensor, detail::stream_argument Stream>
auto from_dlpack(const Tensor& tensor, const Stream& /*stream*/) {
  using executor = typename detail::executor_of<Stream>::type;
  int gpu = -1;
  if constexpr (!executor::on_host) gpu = executor::current_ordinal();
  return detail::view_over<T, Rank>(detail::checked_layout(tensor, detail::request_for<T, Rank>(gpu)));
}

/// A block over a dense row-major tensor on this device. After an error, a dlpack_ptr still owns its tensor.
template <element T, std::size_t Rank, device_mesh Mesh, detail::any_tensor Tensor>
auto from_dlpack(const device<Mesh>& self, Tensor&& tensor) {
  using platform_type = typename Mesh::platform_type;
  if constexpr (detail::check_ownership<Tensor, Tensor>()) {
    const auto& backend = detail::context_of(self).backend();
    const auto wanted = detail::request_for<T, Rank>(detail::gpu_under<platform_type>(*backend));
    detail::block_state values = detail::block_over(backend, detail::checked_layout(tensor, wanted), sizeof(T));
    if constexpr (detail::owned_tensor<Tensor>)
      detail::give_to_block<platform_type>(values, std::forward<Tensor>(tensor));
    return detail::access::make<detail::fresh_block<T, Rank, Mesh>>(std::move(values));
  }
}

/// An array over one such tensor for each local device. After an error, every dlpack_ptr still owns its tensor.
template <element T, partition_spec Spec, device_mesh Mesh, std::ranges::random_access_range Tensors>
  requires detail::any_tensor<std::ranges::range_value_t<Tensors>>
auto from_dlpack(const Mesh& on, Tensors&& tensors) {
  using platform_type = typename Mesh::platform_type;
  using tensor_type = std::ranges::range_value_t<Tensors>;
  if constexpr (detail::check_ownership<tensor_type, Tensors>() && detail::check_spec<Spec, Spec::rank, Mesh>()) {
    detail::require(std::ranges::ssize(tensors) == on.local_size(), "from_dlpack: ", std::ranges::size(tensors),
                    " tensors for ", on.local_size(), " local devices");
    const auto first = std::ranges::begin(tensors);
    detail::array_state state(detail::access::state(on), detail::sharding_on<Spec>(on));
    detail::for_each_device(on, [&](int i, device<Mesh>& self) {
      const auto& backend = detail::context_of(self).backend();
      const auto wanted = detail::request_for<T, Spec::rank>(detail::gpu_under<platform_type>(*backend));
      state.locals[i] = detail::block_over(backend, detail::checked_layout(first[i], wanted), sizeof(T));
      detail::check_replicas(detail::access::state(self), state.locals[i], state.cut.replicated, "from_dlpack's array");
    });
    state.place_if_local("from_dlpack");
    if constexpr (detail::owned_tensor<tensor_type>) {
      for (int i = 0; i < on.local_size(); ++i)
        detail::give_to_block<platform_type>(state.locals[i], std::move(first[i]));
    }
    return detail::access::make<sharded_array<T, Spec, Mesh>>(std::move(state));
  }
}

}  // namespace meshax
