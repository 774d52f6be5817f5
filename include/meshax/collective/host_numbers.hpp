#pragma once

// Collectives of one number that the host holds, such as a count or a loss. Each is the collective of a block of rank
// 0, and blocks until the host has the result.

#include <type_traits>

#include <meshax/array/host_array.hpp>
#include <meshax/collective/all_gather.hpp>
#include <meshax/collective/pbroadcast.hpp>
#include <meshax/collective/pmean.hpp>
#include <meshax/collective/pscan.hpp>

namespace meshax {
namespace detail {

template <class T>
concept host_number = element<T> && !std::is_pointer_v<T> && !viewable<T> && (summable<T> || orderable<T>);

template <class Option, class... Extra>
concept number_option = has_option<Option, index_groups, Extra...>;

template <class Mesh, class T>
auto number_block(const device<Mesh>& self, const T& value) {
  return to_device(self, view<const T, 0>(&value));
}

}  // namespace detail

template <axis_selection... Over, device_mesh Mesh, detail::host_number T, detail::number_option... Options>
detail::total_of<T> psum(const device<Mesh>& self, T value, const Options&... options) {
  return to_host(self, psum<Over...>(self, detail::number_block(self, value), options...))();
}

template <axis_selection... Over, device_mesh Mesh, detail::host_number T, detail::number_option... Options>
detail::mean_of<T> pmean(const device<Mesh>& self, T value, const Options&... options) {
  return to_host(self, pmean<Over...>(self, detail::number_block(self, value), options...))();
}

template <axis_selection... Over, device_mesh Mesh, detail::host_number T, detail::number_option... Options>
T pmax(const device<Mesh>& self, T value, const Options&... options) {
  return to_host(self, pmax<Over...>(self, detail::number_block(self, value), options...))();
}

template <axis_selection... Over, device_mesh Mesh, detail::host_number T, detail::number_option... Options>
T pmin(const device<Mesh>& self, T value, const Options&... options) {
  return to_host(self, pmin<Over...>(self, detail::number_block(self, value), options...))();
}

template <axis_selection... Over, device_mesh Mesh, detail::host_number T,
          detail::number_option<detail::exclusive_option>... Options>
detail::total_of<T> pscan(const device<Mesh>& self, T value, const Options&... options) {
  return to_host(self, pscan<Over...>(self, detail::number_block(self, value), options...))();
}

template <axis_selection... Over, device_mesh Mesh, detail::host_number T, detail::number_option... Options>
T pbroadcast(const device<Mesh>& self, T value, int source, const Options&... options) {
  return to_host(self, pbroadcast<Over...>(self, detail::number_block(self, value), source, options...))();
}

template <axis_selection... Over, device_mesh Mesh, detail::host_number T, detail::number_option... Options>
host_array<T, 1> all_gather(const device<Mesh>& self, T value, const Options&... options) {
  return to_host(self, all_gather<Over...>(self, detail::number_block(self, value), options...));
}

}  // namespace meshax
