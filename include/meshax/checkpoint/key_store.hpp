#pragma once

// Where a checkpoint's bytes lie. Formats name them by keys such as "w/zarr.json", and a store maps each key to a range
// of a file.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <meshax/checkpoint/file.hpp>

namespace meshax::detail {

/// The bytes of one key. It keeps their file open, or their memory alive.
class stored_value {
 public:
  explicit MESHAX_INLINE stored_value(file whole);
  MESHAX_INLINE stored_value(std::string where, std::string bytes);

  /// Names the value in messages.
  const std::string& where() const { return where_; }
  std::uint64_t size() const { return size_; }

  /// `offset` counts from the start of the value.
  MESHAX_INLINE void read(std::uint64_t offset, std::span<std::byte> to) const;

  /// Throws if this value ends before the range does.
  MESHAX_INLINE stored_value part(std::string where, std::uint64_t offset, std::uint64_t size) const;

  /// The whole of a value that holds metadata.
  MESHAX_INLINE std::string text(std::size_t limit = max_metadata_bytes) const;

 private:
  std::string where_;
  std::shared_ptr<const file> file_;
  std::shared_ptr<const std::string> memory_;
  std::uint64_t offset_ = 0;
  std::uint64_t size_ = 0;
};

/// Read-only, and shared by the devices' threads.
class key_store {
 public:
  virtual ~key_store() = default;

  /// Names a key in messages, whether or not it exists.
  virtual std::string where(const std::string& key) const = 0;

  /// Nothing if the key is absent.
  virtual std::optional<stored_value> find(const std::string& key) const = 0;

  /// Comes before the belief that a key below `folder` is absent; see reread_folder.
  virtual void reread(const std::string& /*folder*/) const {}
};

/// Each key is the path of a file below a folder.
class folder_store final : public key_store {
 public:
  /// Where a symbolic link may lead. Only files whose checksums are known may lie anywhere.
  enum class links { inside, anywhere };

  explicit folder_store(std::string root, links allowed = links::inside) : root_(std::move(root)), allowed_(allowed) {}

  MESHAX_INLINE std::string where(const std::string& key) const override;
  MESHAX_INLINE std::optional<stored_value> find(const std::string& key) const override;
  MESHAX_INLINE void reread(const std::string& folder) const override;

 private:
  MESHAX_INLINE void check_stays_inside(const std::string& key) const;

  std::string root_;
  links allowed_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/key_store.ipp>
#endif
