#pragma once

#include <meshax/checkpoint/chain.hpp>
#include <meshax/checkpoint/series_steps.hpp>

namespace meshax::detail {

const stored_folder& checkpoint_chain::at(std::size_t back) {
  require(back < max_chain_length, last_->path(), " ends a chain of deltas that is over the limit of ",
          max_chain_length, " saves");
  while (earlier_.size() < back) earlier_.push_back(open_base(earlier_.empty() ? *last_ : earlier_.back()));
  return back == 0 ? *last_ : earlier_[back - 1];
}

index_t checkpoint_chain::length() {
  index_t links = 1;
  while (at(links - 1).base()) ++links;
  return links;
}

stored_folder checkpoint_chain::open_base(const stored_folder& delta) const {
  const std::optional<save_identity> base = delta.base();
  if (!base) fail(delta.path(), " is damaged: it has changes to a table, but names no step that they are changes to");
  const std::string needs = concat(last_->path(), " is a delta that needs step ", base->step);
  const auto beside = [&](const std::filesystem::path& step) { return step.parent_path() / step_name(base->step); };
  std::filesystem::path path = beside(last_->path());
  reread_path(path);
  if (!path_exists(path)) {
    // It may have been opened through a link from another folder.
    std::error_code code;
    const std::filesystem::path real = beside(std::filesystem::canonical(delta.path(), code));
    require(!code && path_exists(real), needs, ", but ", path.native(),
            " is missing; put it back, or go on from a step whose chain is whole");
    path = real;
  }
  std::optional<stored_folder> found;
  try {
    found.emplace(path);
  } catch (const error& cause) {
    fail(needs, ", which does not open: ", cause.what());
  }
  require(found->contents() != nullptr && found->contents()->identity() == *base, needs, ", but ", path.native(),
          " is another save than the one that it builds on, as after a roll_back");
  return std::move(*found);
}

}  // namespace meshax::detail
