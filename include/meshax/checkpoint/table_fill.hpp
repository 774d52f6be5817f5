#pragma once

// A restore's second pass, which puts the entries into the table.

#include <cstdint>

#include <meshax/checkpoint/table_check.hpp>

namespace meshax::detail {

class table_fill final : public table_pass {
 public:
  /// It clears `verbatim` if it has to change a key's use.
  table_fill(table_port& port, const stored_table& stored, const table_verdict& verdict, bool& verbatim)
      : table_pass(port, stored), verdict_(verdict), verbatim_(verbatim) {}

  MESHAX_INLINE void begin() override;
  MESHAX_INLINE void take(const stored_list& list, const entry_batch& batch) override;
  MESHAX_INLINE void end() override;

 private:
  MESHAX_INLINE void assign(const stored_list& list, const entry_batch& batch);
  MESHAX_INLINE void set_uses(const stored_list& list, const entry_batch& batch, const block_state& keys);
  MESHAX_INLINE void require_unchanged(bool same) const;

  const table_verdict& verdict_;
  bool& verbatim_;
  std::size_t arrived_ = 0;
  table_clocks clocks_;  // to end with
  bool loses_ages_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/table_fill.ipp>
#endif
