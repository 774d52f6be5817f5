#pragma once

// A restore's first pass, which changes no table. It verifies every file, and finds which entries are still there at
// the end of a chain, so that the table need never hold an earlier step's.

#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/entry_stream.hpp>
#include <meshax/checkpoint/key_ledger.hpp>

namespace meshax::detail {

/// For one device.
struct table_verdict {
  std::vector<bool> lasts;  // for each entry that arrives
  index_t size = 0;         // of the table at the end

  /// Why the entries cannot be taken. It is not thrown at once, since their file may yet turn out to be damaged.
  std::string refusal;
};

class table_check final : public table_pass {
 public:
  table_check(table_port& port, const stored_table& stored, entry_routes routes, table_verdict& verdict)
      : table_pass(port, stored), routes_(routes), verdict_(verdict) {}

  /// Only a key and a digest of its entry travel.
  MESHAX_INLINE void prepare(const stored_list& list, entry_batch& batch) override;

  MESHAX_INLINE void begin() override;
  MESHAX_INLINE void take(const stored_list& list, const entry_batch& batch) override;
  MESHAX_INLINE void end() override;

 private:
  MESHAX_INLINE void check_owners(const stored_list& list, const entry_batch& batch);

  /// For each key, whether the table has it and is to keep its entries.
  MESHAX_INLINE std::vector<std::byte> present(const stored_list& list, const entry_batch& batch) const;

  entry_routes routes_;
  table_verdict& verdict_;
  std::optional<key_ledger> ledger_;
  const stored_list* list_ = nullptr;
  std::size_t list_start_ = 0;  // the number of its first entry
};

/// Reads the device's admission cells, if it goes on from saved ones, and calls `visit(first byte, bytes)` with each
/// part.
MESHAX_INLINE void read_cells(const table_port& port, const stored_table& stored,
                              function_ref<void(std::size_t, std::span<const std::byte>)> visit);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/table_check.ipp>
#endif
