#pragma once

// The arrays that a shard_map call makes of the trees that its bodies return.

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include <meshax/array/spec_tree.hpp>
#include <meshax/core/function_ref.hpp>
#include <meshax/map/body_arguments.hpp>

namespace meshax::detail {

template <class Mesh, class Spec, class Result>
constexpr bool check_output() {
  if constexpr (check_spec<Spec, Result::rank, Mesh>()) {
    constexpr bool honest = is_subset<typename Result::varying_type, Spec>;
    static_assert(
        honest,
        "meshax: the output spec claims a replication that the block lacks: it may vary along an axis that "
        "the spec omits; name that axis in the spec, or remove it with psum, all_gather or assume_replicated");
    return honest;
  } else {
    return false;
  }
}

template <class Mesh, class... Blocks, class... Specs>
constexpr bool check_each_output(type_list<leaf_with_spec<Blocks, Specs>...> /*outputs*/) {
  return (check_output<Mesh, Specs, Blocks>() && ...);
}

template <class Mesh, class Specs, class Results>
constexpr bool check_outputs() {
  if constexpr (holds_only<block_leaves, Results>()) {
    using outputs = decltype(pair_with_specs<block_leaves, Specs, Results>());
    constexpr bool fits = specs_fit(outputs{}) && (outputs::size > 0 || std::is_same_v<Specs, std::tuple<>>);
    static_assert(fits,
                  "meshax: give shard_map one output spec for each block that the body returns, in the form of its "
                  "result, or one for a whole subtree");
    if constexpr (fits) return check_each_output<Mesh>(outputs{});
  } else {
    static_assert(holds_only<block_leaves, Results>(),
                  "meshax: a shard_map body returns nothing, a block, or a tree of blocks alone: a tuple, a "
                  "std::vector, a map, or a struct with BOOST_HANA_DEFINE_STRUCT. Keep a number, such as a loss, in a "
                  "block of rank 0");
  }
  return false;
}

template <author By, class Spec, class Block, class Mesh>
call_output output_for(const Mesh& on) {
  return {array_state(access::state(on), sharding_on<Spec>(on)),
          digest_of_written<By, sharded_array<typename Block::value_type, Spec, Mesh>>()};
}

template <author By, class Mesh, class... Blocks, class... Specs>
bool outputs_make_claims(type_list<leaf_with_spec<Blocks, Specs>...> /*outputs*/) {
  return make_claims<By>(type_list<sharded_array<typename Blocks::value_type, Specs, Mesh>...>{});
}

/// Where the types say how many arrays there are.
template <author By, class Outputs>
struct fixed_outputs;
template <author By, class... Blocks, class... Specs>
struct fixed_outputs<By, type_list<leaf_with_spec<Blocks, Specs>...>> {
  template <class Mesh>
  explicit fixed_outputs([[maybe_unused]] const Mesh& on) : all{output_for<By, Specs, Blocks>(on)...} {}

  std::array<call_output, sizeof...(Specs)> all;
};

/// Otherwise the first device to finish lists them.
class output_list {
 public:
  struct tree_form {
    std::uint64_t paths = 0;  // their fingerprint
    std::size_t leaves = 0;
  };

  template <class Mesh>
  explicit output_list(const Mesh& /*on*/) {}

  template <author By, class Specs, class Mesh, class Results>
  void expect(const device<Mesh>& self, const Mesh& on, const Results& blocks) {
    tree_form mine;
    const auto note = [&](const tree_path& at, const auto& /*block*/) {
      mine = {fingerprint(mine.paths, at.fingerprint()), mine.leaves + 1};
    };
    map_leaves<whole_tree>(tree_path{"shard_map"}, note, blocks);
    const auto add = [&]<class Spec, class Block>(Spec /*spec*/, const Block& /*block*/) {
      all.push_back(output_for<By, Spec, Block>(on));
    };
    agree(access::state(self), mine, [&] { map_with_specs<block_leaves, Specs>(tree_path{"shard_map"}, add, blocks); });
  }

  std::vector<call_output> all;

 private:
  /// Throws if another device's tree differs. Between GPU processes, the next wait does.
  MESHAX_INLINE void agree(const device_state& self, tree_form mine, function_ref<void()> list);

  std::mutex mutex_;
  int first_ = -1;
  tree_form form_;
};

/// An output takes over a block that nothing else refers to, and copies any other, so that arrays never alias.
MESHAX_INLINE void keep_output(const device_state& self, const body_watch& watch, call_output& output, int i,
                               block_state result);
MESHAX_INLINE void keep_output(const device_state& self, const body_watch& watch, call_output& output, int i,
                               strided_state result);

struct output_keeper {
  const device_state& self;
  const body_watch& watch;
  call_output*& next;
  int i;

  template <class Block>
  void operator()(const tree_path& /*at*/, Block& values) const {
    keep_output(self, watch, *next++, i, std::move(access::state(values)));
  }
};

template <class Mesh>
struct output_taker {
  call_output*& next;

  template <class Spec, class Block>
  auto operator()(Spec /*spec*/, const Block& /*block*/) const {
    return access::make<sharded_array<typename Block::value_type, Spec, Mesh>>(std::move((next++)->array));
  }
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/map/impl/output_list.ipp>
#endif
