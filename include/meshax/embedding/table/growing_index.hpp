#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <meshax/embedding/table/key_index.hpp>
#include <meshax/embedding/table/table_limits.hpp>
#include <meshax/runtime/buffer.hpp>

namespace meshax::detail {

/// Fills a new page with its keys, and enters it in its level.
template <class Platform>
struct fill_page_step {
  key_index from;
  index_page to;
  index_slot** listed;
  std::uint64_t first_hash;
  std::uint64_t stop_hash;
  index_t lanes;
  id_index* overflowed;

  MESHAX_HOST_DEVICE void operator()(index_t lane) const {
    if (lane == 0) *listed = to.slots;
    from.walk(first_hash, stop_hash, lane, lanes, [&](const index_slot& held, bool counts) {
      if (counts && !to.link<Platform>(held)) step_atomics<Platform>::raise(*overflowed, id_index{1});
    });
  }
};

/// The memory of a key_index. Growth is spread over the insertions, and needs one page more than the new size.
template <class Platform>
class growing_index {
 public:
  /// A page that overflows sets that flag of the device's.
  growing_index(const std::shared_ptr<device_backend>& backend, id_index* overflowed)
      : backend_(backend), overflowed_(overflowed), settled_(backend, {}), next_(backend, {}), spare_(backend) {}

  const key_index& view() const { return view_; }

  /// The keys that it takes as it is.
  index_t room() const { return room_; }

  index_size size() const { return settled_.size; }

  std::size_t bytes() const { return settled_.bytes(freed_) + next_.bytes(0) + spare_.bytes(); }

  /// With `exactly`, it makes little more room than that, and leaves no growth half done.
  void make_room(const table_limits& limits, index_t keys, bool exactly) {
    while (room_ < keys || (exactly && is_growing())) {
      if (!is_growing()) next_ = level(backend_, limits.next_index(settled_.size, keys, exactly));
      // A GPU is waited for before each piece, and is quick to move one.
      for (int pages = Platform::on_host ? 1 : 16; pages > 0 && is_growing(); --pages) move_page(limits);
    }
  }

  void clear() {
    for (const level* each : {&settled_, &next_}) {
      for (const buffer& page : each->pages) {
        if (page.bytes() != 0) backend_->fill(page.data(), 0xff, page.bytes());
      }
    }
  }

 private:
  struct level {
    level(const std::shared_ptr<device_backend>& backend, index_size given)
        : size(given), list(backend, given.pages * sizeof(index_slot*)) {
      pages.reserve(given.pages);
    }

    index_level view() const {
      return {list.as<index_slot*>(), static_cast<std::uint32_t>(size.pages),
              static_cast<std::uint32_t>(size.page_slots)};
    }
    std::size_t page_bytes() const { return size.page_slots * sizeof(index_slot); }
    std::size_t bytes(std::size_t freed) const { return (pages.size() - freed) * page_bytes(); }

    index_size size;
    buffer list;
    std::vector<buffer> pages;
  };

  bool is_growing() const { return next_.size.pages != 0; }

  void move_page(const table_limits& limits) {
    if (spare_.bytes() != next_.page_bytes()) spare_ = buffer::lasting(backend_, next_.page_bytes());
    backend_->fill(spare_.data(), 0xff, spare_.bytes());
    const index_level to = next_.view();
    const std::uint64_t number = next_.pages.size();
    const std::uint64_t first = first_hash_of(number, to.count);
    const std::uint64_t stop = first_hash_of(number + 1, to.count);
    const index_t lanes = Platform::on_host ? 1 : ceil_div(lesser(settled_.size.slots(), index_page_slots) + 1, 4);
    for_each_item<Platform>(*backend_, lanes,
                            fill_page_step<Platform>{view_,
                                                     {spare_.as<index_slot>(), to.page_slots, to.count},
                                                     next_.list.template as<index_slot*>() + number,
                                                     first,
                                                     settled_.size.pages == 0 ? first : stop,
                                                     lanes,
                                                     overflowed_});
    next_.pages.push_back(std::exchange(spare_, buffer(backend_)));
    if (stop == all_hashes) return settle(limits);
    if (settled_.size.pages == 0) return;

    // The old pages are as large, so one that is done with serves as the next new one.
    const index_level from = settled_.view();
    for (; freed_ < from.number_of(static_cast<std::uint32_t>(stop)); ++freed_)
      spare_ = std::exchange(settled_.pages[freed_], buffer(backend_));
    view_ = {nullptr, from, to, stop};
    const index_t start = limits.growth_starts(settled_.size);
    room_ = start + (limits.growth_ends(settled_.size) - start) * std::ssize(next_.pages) / next_.size.pages;
  }

  void settle(const table_limits& limits) {
    settled_ = std::exchange(next_, level(backend_, {}));
    freed_ = 0;
    view_ = {settled_.size.pages == 1 ? settled_.pages[0].template as<index_slot>() : nullptr, settled_.view(), {}, 0};
    room_ = limits.growth_starts(settled_.size);
  }

  std::shared_ptr<device_backend> backend_;
  id_index* overflowed_;
  level settled_;
  level next_;
  buffer spare_;
  std::size_t freed_ = 0;  // pages of settled_
  key_index view_{};
  index_t room_ = 0;
};

}  // namespace meshax::detail
