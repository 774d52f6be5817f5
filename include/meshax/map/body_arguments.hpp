#pragma once

// The arguments of a shard_map call: which arrays they hold, and what the body gets for each.

#include <array>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <vector>

#include <meshax/array/replica_claims.hpp>
#include <meshax/array/sharded_array.hpp>
#include <meshax/core/tree/tree_map.hpp>

namespace meshax::detail {

/// Whether an argument is one array, or into() one.
template <class Argument>
inline constexpr bool is_on_mesh = is_sharded_array<typename without_into<Argument>::type>;

template <class... Arguments>
struct arrays_in : leaves_below<walk_to<sharded_leaves>, type_list<typename without_into<Arguments>::type...>> {
  static constexpr std::size_t count = count_among<sharded_leaves>(typename arrays_in::types{});
};

template <class First, class... Rest>
auto first_mesh_type(type_list<First, Rest...> /*leaves*/) {
  if constexpr (sharded_argument<First>) {
    return std::type_identity<typename First::mesh_type>{};
  } else {
    return first_mesh_type(type_list<Rest...>{});
  }
}

/// The types say that the arguments can hold an array, and that all lie on meshes of one type.
template <class First, class... Rest>
auto first_mesh(const First& first, [[maybe_unused]] const Rest&... rest) {
  if constexpr (is_on_mesh<First>) {
    return target_or_value(first).mesh();
  } else if constexpr (arrays_in<First>::count == 0) {
    return first_mesh(rest...);
  } else {
    std::optional<typename decltype(first_mesh_type(typename arrays_in<First>::types{}))::type> found;
    const auto note = [&](const auto& array) {
      if (!found) found.emplace(array.mesh());
    };
    for_each_leaf<sharded_leaves>("shard_map", note, target_or_value(first));
    if (found) return *found;
    if constexpr (arrays_in<Rest...>::count == 0) {
      fail("shard_map: the arguments hold no array, so name the mesh: shard_map<...>(mesh, body)");
    } else {
      return first_mesh(rest...);
    }
  }
}

template <class Mesh, class Leaf>
constexpr bool may_lie_on() {
  if constexpr (sharded_argument<Leaf>) {
    return std::is_same_v<typename Leaf::mesh_type, Mesh>;
  } else {
    return true;
  }
}

template <class Mesh, class... Leaves>
constexpr bool check_one_mesh(type_list<Leaves...> /*leaves*/) {
  constexpr bool one = (may_lie_on<Mesh, Leaves>() && ...);
  static_assert(one, "meshax: the arguments lie on different meshes; move them onto one with reshard");
  return one;
}

/// Such as a std::list or a std::optional of arrays.
template <class T>
concept other_container = holds_any<sharded_leaves, typename T::value_type>();

template <class... Leaves>
constexpr bool check_containers(type_list<Leaves...> /*leaves*/) {
  constexpr bool known = !(other_container<Leaves> || ...);
  static_assert(known,
                "meshax: this container of arrays is no tree; put them in a std::vector, a std::array, a tuple, a map, "
                "or a struct with BOOST_HANA_DEFINE_STRUCT");
  return known;
}

inline void require_on_mesh(const mesh_state& on, const array_state& state, int position) {
  require(&state.devices() == on.devices.get(), "shard_map: argument ", position, " lies on other devices");
  require(state.mesh == on, "shard_map: argument ", position, " lies on a mesh of other sizes; move it with reshard");
}

// Not a local alias: nvcc would expand that wherever a caller's template names a type that comes from it, and g++ then
// refuses the variable template.
template <bool Written, class Array>
using element_in_body = std::conditional_t<Written, typename Array::element_type, const typename Array::value_type>;

template <bool Written>
struct local_block {
  int i;

  template <class Array>
  auto operator()(const Array& array) const {
    return access::make<
        block_of<element_in_body<Written, Array>, typename Array::spec_type, typename Array::mesh_type>>(
        access::state(array).locals[i]);
  }
};

/// What the body gets for an argument.
template <class Argument>
decltype(auto) local_argument(const Argument& argument, [[maybe_unused]] int i) {
  if constexpr (is_into<Argument>) {
    static_assert(arrays_in<Argument>::count > 0 && holds_only<sharded_leaves, typename without_into<Argument>::type>(),
                  "meshax: shard_map writes only into a sharded_array, or a tree of nothing else; capture anything "
                  "else");
    static_assert(!std::is_const_v<std::remove_reference_t<decltype(argument.target)>>,
                  "meshax: the array given to into() is const");
  }
  if constexpr (is_on_mesh<Argument>) {
    return local_block<is_into<Argument>>{i}(target_or_value(argument));
  } else if constexpr (arrays_in<Argument>::count > 0) {
    return replace_leaves<sharded_leaves>("shard_map", local_block<is_into<Argument>>{i}, target_or_value(argument));
  } else {
    return argument;
  }
}

/// The library's own bodies keep their claims by construction, unless they use host values that differ between
/// processes.
enum class author { caller, library, library_with_host_values };

template <author By, class Array>
digest_function digest_of_written() {
  // No `if constexpr`: nvcc's passes disagree on whether a lambda is empty, and both must instantiate the kernel.
  const digest_function digest =
      digest_for<typename Array::value_type, typename Array::spec_type, typename Array::mesh_type>();
  return By == author::library ? nullptr : digest;
}

/// Whether any of these leaves would make a claim if it were written.
template <author By, class... Arrays>
bool make_claims(type_list<Arrays...> /*leaves*/) {
  return (false || ... || (digest_of_written<By, Arrays>() != nullptr));
}

template <author By, class Argument>
bool makes_claims() {
  if constexpr (is_into<Argument>) {
    return make_claims<By>(typename arrays_in<Argument>::types{});
  } else {
    return false;
  }
}

/// The arrays among some arguments, with a verdict for each. It allocates only for a vector or a map.
template <bool Fixed, std::size_t Count>
class array_arguments {
 public:
  template <author By, class... Arguments>
  explicit array_arguments(std::integral_constant<author, By> /*by*/, const Arguments&... arguments) {
    [[maybe_unused]] int position = 0;
    (add<By>(arguments, position++), ...);
    if constexpr (!Fixed) verdicts.resize(arrays.size());
  }

  std::conditional_t<Fixed, std::array<call_array, Count>, std::vector<call_array>> arrays;
  std::conditional_t<Fixed, std::array<claim_verdict, Count>, std::vector<claim_verdict>> verdicts;

 private:
  template <author By, class Argument>
  void add([[maybe_unused]] const Argument& argument, [[maybe_unused]] int position) {
    if constexpr (is_on_mesh<Argument>) {
      add_array<By, is_into<Argument>>(target_or_value(argument), position);
    } else if constexpr (arrays_in<Argument>::count > 0) {
      const auto add_one = [&](const auto& array) { this->template add_array<By, is_into<Argument>>(array, position); };
      for_each_leaf<sharded_leaves>("shard_map", add_one, target_or_value(argument));
    }
  }

  template <author By, bool Written, class Array>
  void add_array(const Array& array, int position) {
    if constexpr (!Fixed) arrays.emplace_back();
    call_array& one = arrays[size_++] = {&access::state(array), position, Written};
    if constexpr (Written) one.digest = digest_of_written<By, Array>();
  }

  std::size_t size_ = 0;
};

}  // namespace meshax::detail
