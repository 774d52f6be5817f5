#pragma once

// A delta, and the earlier steps that it builds on. They lie beside it.

#include <cstddef>
#include <deque>

#include <meshax/checkpoint/stored_folder.hpp>

namespace meshax::detail {

class checkpoint_chain {
 public:
  /// `last` must outlive it.
  explicit checkpoint_chain(const stored_folder& last) : last_(&last) {}

  /// The checkpoint that lies `back` links before the last. Throws, and names the step, if the chain breaks before it.
  MESHAX_INLINE const stored_folder& at(std::size_t back);

  /// With the last and the full save. Throws likewise.
  MESHAX_INLINE index_t length();

 private:
  MESHAX_INLINE stored_folder open_base(const stored_folder& delta) const;

  const stored_folder* last_;
  std::deque<stored_folder> earlier_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/chain.ipp>
#endif
