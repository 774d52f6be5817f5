#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <meshax/primitives/id_index.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

struct offsets_report {
  id_index from_end;  // of the first bad offset, counting from 1; zero if there is none
  id_index last;
};

struct offset_arrays {
  offsets_report* report;
  id_index* offsets;
  id_index* high_words;  // of the bad offsets, for the message
};

/// Some bags' offsets on the device, and what the host knows of them. A GPU's report rides with its next wait. Until
/// then, kernels must be safe with any offsets.
class bag_offsets final : public late_read {
 public:
  MESHAX_INLINE bag_offsets(device_context& device, index_t count, bool is_signed);

  offset_arrays arrays() const {
    auto* offsets = reinterpret_cast<id_index*>(memory_.as<offsets_report>() + 1);
    return {memory_.as<offsets_report>(), offsets, offsets + count_};
  }

  /// Follows the step that fills the arrays.
  static MESHAX_INLINE void start_check(const std::shared_ptr<bag_offsets>& offsets);

  /// The last offset. It waits for the report, and throws if the offsets are wrong.
  MESHAX_INLINE index_t ids();

  /// Throws, now or with the report, unless the last offset is `count`: the ids given to `call`, a static text, or the
  /// weights if that is empty.
  MESHAX_INLINE void expect(index_t count, std::string_view call);

  const std::byte* source() const override { return memory_.data(); }
  MESHAX_INLINE void deliver(const std::byte* value) override;

 private:
  MESHAX_INLINE void compare(index_t count, std::string_view call) const;

  device_context* device_;
  index_t count_;
  bool is_signed_;
  buffer memory_;
  std::optional<index_t> last_;  // once the report has come
  std::string fault_;
  std::optional<index_t> expected_;
  std::string_view expected_by_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/bag_offsets.ipp>
#endif
