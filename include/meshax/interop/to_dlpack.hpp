#pragma once

// DLPack out. The tensor shares the memory and keeps it alive, even past the mesh, until its deleter is called, which
// any thread may do. On a GPU, `consumer` is the stream on which it will be used: by default the default stream, as in
// DLPack's protocol. It is made to wait for the work so far, the deleter frees the memory after the work on it, and it
// must outlive the tensor. None of this waits for the GPU.

#include <memory>
#include <type_traits>
#include <utility>

#include <meshax/array/host_array.hpp>
#include <meshax/array/sharded_array.hpp>
#include <meshax/interop/dlpack_types.hpp>
#include <meshax/runtime/handover.hpp>

namespace meshax {
namespace detail {

template <class Managed>
struct exported_tensor {
  Managed managed{};
  loan lent;
  dims strides;
};

template <class Managed>
dlpack_ptr<Managed> export_loan(loan lent, DLDataType type, [[maybe_unused]] bool read_only) {
  const dims strides = dense_strides(lent.shape, 1);
  auto* all = new exported_tensor<Managed>{{}, std::move(lent), strides};
  Managed& managed = all->managed;
  managed.manager_ctx = all;
  managed.deleter = [](Managed* self) { delete static_cast<exported_tensor<Managed>*>(self->manager_ctx); };
  // Consumers expect the address in `data`, and most ignore byte_offset.
  managed.dl_tensor = {all->lent.shape.product() == 0 ? nullptr : all->lent.data,
                       dlpack_device(all->lent.gpu),
                       strides.rank,
                       type,
                       all->lent.shape.at,
                       all->strides.at,
                       0};
#ifdef DLPACK_MAJOR_VERSION
  if constexpr (versioned_tensor<Managed>) {
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    managed.flags = read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  }
#endif
  return dlpack_ptr<Managed>(&managed);
}

template <class Managed, class T, class Platform>
dlpack_ptr<Managed> export_block(const block_state& values, [[maybe_unused]] typename Platform::stream consumer) {
  static_assert(versioned_tensor<Managed> || !std::is_const_v<T>,
                "meshax: the legacy DLManagedTensor cannot say that memory is read-only; export a writable array or "
                "block, or a DLManagedTensorVersioned");
  require(values.backend != nullptr, "to_dlpack: the block was moved from");
  loan lent{values.storage, values.data, values.shape};
  if constexpr (!Platform::on_host) {
    lent.gpu = handover<Platform>::gpu_of(*values.backend);
    lent.owner = handover<Platform>::lend(values.backend, values.storage, consumer);
  }
  return export_loan<Managed>(std::move(lent), dlpack_type<T>(), std::is_const_v<T>);
}

}  // namespace detail

/// A block, which is flagged read-only if its elements are const. The memory of a borrowed one stays the caller's.
template <managed_tensor Managed = detail::newest_managed_tensor, device_block Block>
dlpack_ptr<Managed> to_dlpack(const Block& values, typename Block::platform_type::stream consumer = {}) {
  (void)values.data();  // A body's output is then checked as after any other access to the elements.
  return detail::export_block<Managed, typename Block::element_type, typename Block::platform_type>(
      detail::access::state(values), consumer);
}

/// The block of an array on local device `id`, which is flagged read-only if the array is const.
template <managed_tensor Managed = detail::newest_managed_tensor, mesh_array Array>
dlpack_ptr<Managed> to_dlpack(Array&& array, int id,
                              typename std::remove_cvref_t<Array>::mesh_type::platform_type::stream consumer = {}) {
  using T = typename decltype(array.local_shard(id))::element_type;
  const detail::array_state& state = detail::access::state(array);
  using Platform = typename std::remove_cvref_t<Array>::mesh_type::platform_type;
  state.devices().report_failure();
  // Another thread may be capturing a graph.
  const detail::device_threads::turn turn =
      Platform::on_host ? detail::device_threads::turn() : state.devices().threads().take_turn();
  return detail::export_block<Managed, T, Platform>(state.locals[state.devices().local_index(id)], consumer);
}

/// What vmap returns on the host, which moves into the tensor.
template <managed_tensor Managed = detail::newest_managed_tensor, element T, std::size_t Rank>
dlpack_ptr<Managed> to_dlpack(host_array<T, Rank>&& array) {
  detail::require(array.data() != nullptr, "to_dlpack: the array was moved from");
  const auto kept = std::make_shared<host_array<T, Rank>>(std::move(array));
  return detail::export_loan<Managed>({kept, detail::as_bytes(kept->data()), detail::shape_of(kept->view())},
                                      detail::dlpack_type<T>(), false);
}

/// What vmap returns on a GPU, which moves into the tensor.
template <managed_tensor Managed = detail::newest_managed_tensor, class Array>
dlpack_ptr<Managed> to_dlpack(Array&& array, typename detail::array_handover<Array>::stream consumer = {}) {
  detail::require(array.data() != nullptr || array.size() == 0, "to_dlpack: the array was moved from");
  return detail::export_loan<Managed>(detail::array_handover<Array>::lend(std::forward<Array>(array), consumer),
                                      detail::dlpack_type<typename Array::value_type>(), false);
}

}  // namespace meshax
