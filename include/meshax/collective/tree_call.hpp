#pragma once

// A collective on a tree of blocks, in terms of the same collective on one block. Every exchange carries a fingerprint
// of the whole tree, so devices whose trees differ find that out in the first.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <meshax/array/make_block.hpp>
#include <meshax/collective/leaf_pack.hpp>
#include <meshax/collective/pending.hpp>
#include <meshax/core/tree/tree_map.hpp>
#include <meshax/primitives/sums.hpp>

namespace meshax {

/// What `pending` is for a block.
template <class Tree>
class [[nodiscard]] pending_tree {
 public:
  pending_tree(pending_tree&&) noexcept = default;
  pending_tree& operator=(pending_tree&&) noexcept = default;

  Tree wait() {
    detail::require(finish_ != nullptr, "wait: this collective has already been waited for");
    return std::exchange(finish_, nullptr)();
  }

 private:
  friend detail::access;
  explicit pending_tree(std::function<Tree()> finish) : finish_(std::move(finish)) {}

  std::function<Tree()> finish_;
};

namespace detail {

/// Reads a tree's form, and its targets.
class tree_survey {
 public:
  MESHAX_INLINE void add_leaf(const tree_path& at, std::string_view type, const dims& shape);

  template <class Input, class Target>
  void add_pair(const Input& input, const Target& target) {
    pairs_.push_back({span_of(input), span_of(target)});
  }

  /// Leaves are written one after another, so a target may overlap no input but its own, and no other target.
  MESHAX_INLINE void require_apart(std::string_view call) const;

  template <class T>
  tree_option option_for() const {
    static const std::string type = concat("a tree of ", type_name<T>());
    return {structure_, type};
  }

 private:
  /// From a leaf's first byte to the end of its last element.
  struct leaf_span {
    std::uintptr_t start, end;
    index_t slice;  // its place in `slices_`, or -1 for a block
  };
  struct span_pair {
    leaf_span input, target;
  };

  static leaf_span span_of(const block_state& values) {
    return {address_of(values.data), address_of(values.data) + values.bytes(), -1};
  }
  MESHAX_INLINE leaf_span span_of(const strided_state& values);
  MESHAX_INLINE footprint exactly(const leaf_span& span) const;

  std::uint64_t structure_ = 0;
  std::vector<span_pair> pairs_;
  std::vector<footprint> slices_;
};

/// A leaf that travels alone shows its own shape, which some collectives let differ.
template <class Tree, class... Target>
tree_survey survey_tree(std::string_view call, bool with_shapes, const Tree& tree, const Target&... target) {
  tree_survey survey;
  const auto visit = [&]<class Leaf, class... To>(const tree_path& at, const Leaf& leaf,
                                                  [[maybe_unused]] const To&... to) {
    survey.add_leaf(at, type_name<typename Leaf::value_type>(), with_shapes ? access::state(leaf).shape : dims{});
    if constexpr ((any_block<To> && ...)) (survey.add_pair(access::state(leaf), access::state(to)), ...);
  };
  map_leaves<whole_tree>(tree_path{call}, visit, tree, target...);
  survey.require_apart(call);
  return survey;
}

/// `part` in the place of an into(), and any other option as it is.
template <class Option, class Part>
const auto& into_or(const Option& option, const Part& part) {
  if constexpr (is_into<Option>) {
    return part;
  } else {
    return option;
  }
}

/// Checks the tree, and calls `next` with the tree given to into(), or with nothing.
template <class Tree, class Next, class... Options>
auto with_target(const Next& next, const Options&... options) {
  constexpr bool blocks = holds_only<block_leaves, Tree>();
  static_assert(blocks,
                "meshax: a collective takes a tree whose leaves are all blocks; leave the other members out, or make "
                "blocks of them with to_device");
  constexpr std::size_t place = place_in<std::true_type>(type_list<std::bool_constant<is_into<Options>>...>{});
  if constexpr (blocks && place == sizeof...(Options)) {
    return next();
  } else if constexpr (blocks) {
    const auto& target = std::get<place>(std::tie(options...)).target;
    if constexpr (check_structures<whole_tree, Tree, decltype(target)>()) return next(target);
  }
}

template <class Finish>
auto finish_later(Finish finish) {
  return access::make<pending_tree<decltype(finish())>>(std::move(finish));
}

template <bool Async, class Tree, class Call, class... Options>
auto run_leaves(std::string_view name, const Tree& tree, const Call& call, const Options&... options) {
  const auto run = [&](const auto&... target) {
    const tree_survey survey = survey_tree(name, /*with_shapes=*/false, tree, target...);
    const auto start = [&]<class Leaf>(const tree_path& /*at*/, const Leaf& leaf, const auto&... to) {
      const tree_option mark = survey.option_for<typename Leaf::value_type>();
      return call(leaf, into(to)..., mark, into_or(options, mark)...);
    };
    return map_leaves<whole_tree>(tree_path{name}, start, tree, target...);
  };
  if constexpr (Async) {
    const auto started =
        std::make_shared<decltype(with_target<Tree>(run, options...))>(with_target<Tree>(run, options...));
    return finish_later([started] { return tree_map([](auto& one) { return one.wait(); }, *started); });
  } else {
    return with_target<Tree>(run, options...);
  }
}

/// Runs `call(block, options...)` on each leaf in turn.
template <class Tree, class Call, class... Options>
auto run_on_each_leaf(std::string_view name, const Tree& tree, const Call& call, const Options&... options) {
  return run_leaves<has_option<async_option, Options...>>(name, tree, call, options...);
}

template <class Result>
struct awaited {
  using type = Result;
};
template <class Block>
struct awaited<pending<Block>> {
  using type = Block;
};

/// A collective that treats all elements alike, on the leaves' packs: one for each element type.
template <class Over, outcome Outcome, class Mesh, class Call, class... Options>
struct packed_call {
  using platform_type = typename Mesh::platform_type;
  static constexpr bool has_targets = (is_into<Options> || ...);

  template <class T>
  struct elements {
    using input = block<const T, 1, axes<>, platform_type>;
    using result = typename awaited<decltype(std::declval<const Call&>()(
        std::declval<const input&>(), std::declval<const tree_option&>(),
        into_or(std::declval<const Options&>(), std::declval<const tree_option&>())...))>::type::value_type;
  };

  template <class Leaf>
  struct result_of {
    using type = block<typename elements<typename Leaf::value_type>::result, Leaf::rank,
                       varying_after<Outcome, typename Leaf::varying_type, Over, Options...>, platform_type>;
  };

  template <class... Leaves>
  static auto element_types(type_list<Leaves...> /*leaves*/) {
    return typename distinct_types<type_list<typename Leaves::value_type...>>::type{};
  }

  template <class T>
  static void start(leaf_pack& pack, const tree_option& mark, const Call& call, const Options&... options) {
    using result = typename elements<T>::result;
    for (leaf_pack::piece& piece : pack.pieces(sizeof(T), has_targets ? sizeof(result) : 0, built_in_number<T>)) {
      const auto input = access::make<typename elements<T>::input>(std::move(piece.input));
      const auto target = access::make<fresh_block<result, 1, Mesh>>(std::move(piece.target));
      [[maybe_unused]] const auto to = into(target);
      auto started = call(input, mark, into_or(options, to)...);
      if constexpr (has_option<async_option, Options...>) {
        pack.expect([held = std::make_shared<decltype(started)>(std::move(started))] {
          const auto done = held->wait();
          return block_state(access::state(done));
        });
      } else {
        pack.expect([done = block_state(access::state(started))] { return done; });
      }
    }
  }

  template <class... T, class Tree>
  static auto finish(type_list<T...> /*types*/, std::vector<leaf_pack>& packs, const Tree& tree) {
    for (leaf_pack& pack : packs) pack.finish();
    const auto take = [&]<class Leaf>(const Leaf& /*leaf*/) {
      return access::make<typename result_of<Leaf>::type>(
          packs[place_in<typename Leaf::value_type>(type_list<T...>{})].next_result());
    };
    return tree_map(take, tree);
  }

  template <class... T, class Tree, class... Target>
  static std::vector<leaf_pack> fill(type_list<T...> /*types*/, const device_context& device, std::string_view name,
                                     const Tree& tree, const Target&... target) {
    std::vector<leaf_pack> packs(sizeof...(T), leaf_pack(device, name, &copy_segments<platform_type>));
    const auto add = [&]<class Leaf, class... To>(const Leaf& leaf, [[maybe_unused]] const To&... to) {
      if constexpr ((check_target<typename result_of<Leaf>::type, To>() && ...)) {
        require_on(device, access::state(leaf), name);
        begin_read(name, access::state(leaf));
        const block_state* targets[] = {&access::state(to)..., nullptr};
        packs[place_in<typename Leaf::value_type>(type_list<T...>{})].add(packed(access::state(leaf)), targets[0]);
      }
    };
    tree_map(add, tree, target...);
    return packs;
  }

  template <class... T, class Tree>
  static auto run(type_list<T...> types, const Tree& tree, const tree_survey& survey, std::vector<leaf_pack> packs,
                  const Call& call, const Options&... options) {
    std::size_t next = 0;
    (start<T>(packs[next++], survey.option_for<T>(), call, options...), ...);
    if constexpr (has_option<async_option, Options...>) {
      for (leaf_pack& pack : packs) pack.leave_pending();
      return finish_later([types, packs = std::move(packs), tree]() mutable { return finish(types, packs, tree); });
    } else {
      return finish(types, packs, tree);
    }
  }
};

template <class... Leaves>
constexpr bool are_dense(type_list<Leaves...> /*leaves*/) {
  return (device_block<Leaves> && ...);
}

/// The same for a `call` that treats all elements alike, and so can take many leaves as one block.
template <class Over, outcome Outcome, class Mesh, class Tree, class Call, class... Options>
auto run_packed(std::string_view name, const device<Mesh>& self, const Tree& tree, const Call& call,
                const Options&... options) {
  const auto run = [&]<class... Target>(const Target&... target) {
    if constexpr ((are_dense(typename tree_leaves<whole_tree, Target>::types{}) && ...)) {
      using engine = packed_call<Over, Outcome, Mesh, Call, Options...>;
      const auto types = engine::element_types(typename tree_leaves<whole_tree, Tree>::types{});
      const tree_survey survey = survey_tree(name, /*with_shapes=*/true, tree, target...);
      return engine::run(types, tree, survey, engine::fill(types, context_of(self), name, tree, target...), call,
                         options...);
    } else {
      return run_on_each_leaf(name, tree, call, options...);
    }
  };
  return with_target<Tree>(run, options...);
}

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/tree_call.ipp>
#endif
