#pragma once

// The collectives on trees of blocks. Each returns the tree of its leaves' results, and takes the options that it takes
// for a block: into() a tree of the same structure, and `async` for a pending_tree. All devices' trees must be alike.

#include <concepts>

#include <meshax/collective/all_gather.hpp>
#include <meshax/collective/all_to_all.hpp>
#include <meshax/collective/assume_replicated.hpp>
#include <meshax/collective/pbroadcast.hpp>
#include <meshax/collective/pmean.hpp>
#include <meshax/collective/ppermute.hpp>
#include <meshax/collective/pscan.hpp>
#include <meshax/collective/psum.hpp>
#include <meshax/collective/psum_scatter.hpp>
#include <meshax/collective/tree_call.hpp>

namespace meshax {

// These take one exchange for all the small blocks of an element type.

template <axis_selection... Over, device_mesh Mesh, block_tree Tree, collective_option... Options>
auto psum(const device<Mesh>& self, const Tree& tree, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) { return psum<Over...>(self, values, given...); };
  return detail::run_packed<detail::axis_list_of<Over...>, detail::outcome::replicated>("psum", self, tree, call,
                                                                                        options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree, collective_option... Options>
auto pmean(const device<Mesh>& self, const Tree& tree, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) { return pmean<Over...>(self, values, given...); };
  return detail::run_packed<detail::axis_list_of<Over...>, detail::outcome::replicated>("pmean", self, tree, call,
                                                                                        options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree, collective_option... Options>
auto pmax(const device<Mesh>& self, const Tree& tree, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) { return pmax<Over...>(self, values, given...); };
  return detail::run_packed<detail::axis_list_of<Over...>, detail::outcome::replicated>("pmax", self, tree, call,
                                                                                        options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree, collective_option... Options>
auto pmin(const device<Mesh>& self, const Tree& tree, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) { return pmin<Over...>(self, values, given...); };
  return detail::run_packed<detail::axis_list_of<Over...>, detail::outcome::replicated>("pmin", self, tree, call,
                                                                                        options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree, collective_option... Options>
auto pbroadcast(const device<Mesh>& self, const Tree& tree, int source, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) {
    return pbroadcast<Over...>(self, values, source, given...);
  };
  return detail::run_packed<detail::axis_list_of<Over...>, detail::outcome::replicated>("pbroadcast", self, tree, call,
                                                                                        options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree, permutation_or_shift Move = permutation,
          collective_option... Options>
auto ppermute(const device<Mesh>& self, const Tree& tree, const Move& move, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) {
    return ppermute<Over...>(self, values, move, given...);
  };
  return detail::run_packed<detail::axis_list_of<Over...>, detail::outcome::varying>("ppermute", self, tree, call,
                                                                                     options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree,
          collective_option<detail::exclusive_option>... Options>
auto pscan(const device<Mesh>& self, const Tree& tree, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) { return pscan<Over...>(self, values, given...); };
  return detail::run_packed<detail::axis_list_of<Over...>, detail::outcome::varying>("pscan", self, tree, call,
                                                                                     options...);
}

// These run leaf by leaf.

template <axis_selection... Over, device_mesh Mesh, block_tree Tree, std::copy_constructible Op,
          collective_option... Options>
auto preduce(const device<Mesh>& self, const Tree& tree, const Op& op, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) {
    return preduce<Over...>(self, values, op, given...);
  };
  return detail::run_on_each_leaf("preduce", tree, call, options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree, collective_option<along>... Options>
auto all_gather_v(const device<Mesh>& self, const Tree& tree, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) {
    return all_gather_v<Over...>(self, values, given...);
  };
  return detail::run_on_each_leaf("all_gather_v", tree, call, options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree, permutation_or_shift Move = permutation,
          collective_option<along>... Options>
auto ppermute_v(const device<Mesh>& self, const Tree& tree, const Move& move, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) {
    return ppermute_v<Over...>(self, values, move, given...);
  };
  return detail::run_on_each_leaf("ppermute_v", tree, call, options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree,
          collective_option<along, detail::tiled_option>... Options>
auto all_gather(const device<Mesh>& self, const Tree& tree, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) {
    return all_gather<Over...>(self, values, given...);
  };
  return detail::run_on_each_leaf("all_gather", tree, call, options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree,
          collective_option<along, detail::tiled_option>... Options>
auto psum_scatter(const device<Mesh>& self, const Tree& tree, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) {
    return psum_scatter<Over...>(self, values, given...);
  };
  return detail::run_on_each_leaf("psum_scatter", tree, call, options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree,
          collective_option<detail::tiled_option, concat_extent>... Options>
auto all_to_all(const device<Mesh>& self, const Tree& tree, int split, int concat, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) {
    return all_to_all<Over...>(self, values, split, concat, given...);
  };
  return detail::run_on_each_leaf("all_to_all", tree, call, options...);
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree, permutation_or_shift Move = permutation,
          collective_option... Options>
  requires(!detail::has_option<detail::async_option, Options...>)
auto psend(const device<Mesh>& self, const Tree& tree, const Move& move, const Options&... options) {
  const auto call = [&](const auto& values, const auto&... given) {
    return psend<Over...>(self, values, move, given...);
  };
  return detail::run_leaves<true>("psend", tree, call, options...);
}

template <class Tree>
Tree precv(pending_tree<Tree> token) {
  return token.wait();
}

template <axis_selection... Over, device_mesh Mesh, block_tree Tree>
auto assume_replicated(const device<Mesh>& self, const Tree& tree) {
  const auto assume = [&](const auto& values) { return assume_replicated<Over...>(self, values); };
  return detail::replace_leaves<detail::block_leaves>("assume_replicated", assume, tree);
}

}  // namespace meshax
