#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <optional>
#include <utility>
#include <vector>

#include <meshax/array/block.hpp>
#include <meshax/array/placement.hpp>
#include <meshax/core/move_trail.hpp>
#include <meshax/core/tree/tree_map.hpp>

namespace meshax {
namespace detail {

/// An array's global extents as an argument: a braced list of any integers, or a std::array.
template <std::size_t Rank>
struct extent_list {
  dims shape;

  template <std::integral... I>
    requires(sizeof...(I) == Rank)
  extent_list(I... extents) : shape(make_dims(extents...)) {}

  template <std::integral I>
  extent_list(const std::array<I, Rank>& extents) : shape{Rank} {
    std::copy(extents.begin(), extents.end(), shape.at);
  }

  explicit extent_list(const dims& extents) : shape(extents) {}
};

struct array_state {
  mesh_state mesh;
  sharding cut;
  std::vector<block_state> locals;
  mutable std::optional<placement> known;

  MESHAX_INLINE array_state(const mesh_state& on, const sharding& how);
  MESHAX_INLINE array_state(const array_state& other);
  MESHAX_INLINE array_state(array_state&& other) noexcept;
  MESHAX_INLINE array_state& operator=(const array_state& other);
  MESHAX_INLINE array_state& operator=(array_state&& other) noexcept;
  MESHAX_INLINE ~array_state();

  MESHAX_INLINE cluster& devices() const;

  /// Across processes, the first call is collective.
  MESHAX_INLINE const placement& placed(std::string_view what = "the array") const;

  [[gnu::cold]] MESHAX_INLINE const placement& agree_on_placement(std::string_view what) const;

  /// Checks the blocks' shapes now, if that needs no other process.
  void place_if_local(std::string_view what) const {
    if (devices().all_local()) placed(what);
  }
};

/// The devices with `device`'s replica id, which between them hold the array once.
MESHAX_INLINE device_group one_copy_group(const sharding& cut, int device);

template <class Spec, class Mesh>
sharding sharding_on(const Mesh& on) {
  return lower_spec<typename Mesh::axes_type>(Spec{}, access::state(on).shape);
}

template <class Spec, std::size_t Rank, class Mesh>
constexpr bool check_spec() {
  static_assert(
      Spec::rank == Rank,
      "meshax: the spec has the wrong rank; give it one entry for each dimension, with none for one that is not cut");
  return Spec::rank == Rank && check_axes<Spec, typename Mesh::axes_type>();
}

template <class Spec>
inline constexpr std::size_t ragged_dimensions = 0;
template <class... Entries>
inline constexpr std::size_t ragged_dimensions<spec<Entries...>> = (0 + ... + (is_ragged<Entries> ? 1 : 0));

}  // namespace detail

/// An array spread over a mesh as `Spec` says. It can be moved, not copied, and keeps its devices alive.
template <element T, partition_spec Spec, device_mesh Mesh>
class sharded_array {
 public:
  using value_type = std::remove_const_t<T>;
  using element_type = T;
  using spec_type = Spec;
  using mesh_type = Mesh;
  using platform_type = typename Mesh::platform_type;
  static constexpr std::size_t rank = Spec::rank;

  sharded_array(sharded_array&&) noexcept = default;
  sharded_array& operator=(sharded_array&&) noexcept = default;

  template <class U, class OtherSpec, class OtherMesh>
    requires(!std::is_same_v<sharded_array<U, OtherSpec, OtherMesh>, sharded_array>)
  sharded_array& operator=(const sharded_array<U, OtherSpec, OtherMesh>& /*other*/) {
    static_assert(detail::never<U>,
                  "meshax: an array keeps its element type, spec and mesh; give the value a new name, or "
                  "reshard(value, into(array))");
    return *this;
  }

  MESHAX_DETAIL_NO_INDEXING("index the result of to_host(array), or compute with vmap")

  Mesh mesh() const { return detail::access::make<Mesh>(state_.mesh); }

  // Across processes, the first of these three on an array built from local blocks is collective, unless
  // declare_extents came first.
  index_t extent(int d) const { return state_.placed().shape()[detail::checked_dimension(d, rank)]; }
  index_t size() const { return state_.placed().shape().product(); }

  /// The indices of dimension `d` that device `id` holds.
  interval held_by(int id, int d) const {
    return state_.placed().span_of(detail::checked_dimension(d, rank),
                                   state_.cut.block_index(checked_device(id), detail::checked_dimension(d, rank)));
  }

  /// Numbers the devices that hold the same block as device `id`, from zero.
  int replica_id(int id) const { return state_.cut.replica_id(checked_device(id)); }

  /// States the global extents, so that processes never have to agree on them. They are checked against local blocks.
  void declare_extents(const detail::extent_list<rank>& extents)
    requires(detail::ragged_dimensions<Spec> == 0)
  {
    detail::placement declared(state_.cut, extents.shape);
    for (int i = 0; i < state_.devices().local_size(); ++i) {
      declared.check_block(state_.devices().first_local() + i, state_.locals[i].shape, "declare_extents");
    }
    state_.known = std::move(declared);
  }

  /// A view of the block on local device `id`, in that device's memory. Work on it may still be enqueued. If a
  /// GPU's transfer has failed and no call has thrown that yet, this does.
  auto local_shard(int id) & { return shard_view<T>(id); }
  auto local_shard(int id) const& { return shard_view<const T>(id); }
  void local_shard(int id) const&& = delete;  // The view would outlive the array; name the array first.

 private:
  friend detail::access;
  explicit sharded_array(detail::array_state state) : state_(std::move(state)) {}

  int checked_device(int id) const {
    detail::require(id >= 0 && id < state_.devices().size(), "there is no device ", id, " among ",
                    state_.devices().size());
    return id;
  }

  template <class U>
  auto shard_view(int id) const {
    const detail::block_state& local = state_.locals[state_.devices().local_index(id)];
    state_.devices().report_failure();
    return detail::make_view<rank>(reinterpret_cast<U*>(local.data), local.shape);
  }

  detail::array_state state_;
  detail::move_trail trail_;  // for checkpoint items
};

namespace detail {

template <class T>
inline constexpr bool is_sharded_array = false;
template <class T, class Spec, class Mesh>
inline constexpr bool is_sharded_array<sharded_array<T, Spec, Mesh>> = true;

}  // namespace detail

template <class A>
concept mesh_array = detail::is_sharded_array<std::remove_cvref_t<A>>;

/// A view of this process's first copy of a fully replicated array, in that device's memory. Nothing moves, nothing is
/// allocated, and it does not block: work on the array may still be enqueued on `mesh.stream(mesh.first_local())`.
template <mesh_array Array>
auto unreplicate(Array&& array) {
  constexpr bool replicated = detail::axis_count<detail::axis_set<typename std::remove_cvref_t<Array>::spec_type>> == 0;
  static_assert(replicated,
                "meshax: unreplicate needs a replicated array, and this one is sharded; reshard it to spec<none...>, "
                "or take one block with local_shard(id)");
  static_assert(std::is_lvalue_reference_v<Array>,
                "meshax: the view would outlive a temporary array; name the array first");
  return std::as_const(array).local_shard(detail::access::state(array).devices().first_local());
}

/// The tree with such a view for each of its arrays.
template <array_tree Tree>
auto unreplicate(Tree&& tree) {
  static_assert(std::is_lvalue_reference_v<Tree>,
                "meshax: the views would outlive a temporary tree; name the tree first");
  const auto view_one = [](const auto& array) { return meshax::unreplicate(array); };
  return detail::replace_leaves<detail::sharded_leaves>("unreplicate", view_one, tree);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/sharded_array.ipp>
#endif
