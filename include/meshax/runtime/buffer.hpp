#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include <meshax/runtime/device_backend.hpp>

namespace meshax::detail {

/// Device memory, freed in stream order. It keeps its device alive, so it may outlive the mesh.
class buffer {
 public:
  explicit buffer(std::shared_ptr<device_backend> backend, std::size_t bytes = 0)
      : backend_(std::move(backend)), data_(bytes == 0 ? nullptr : backend_->allocate(bytes)), bytes_(bytes) {}

  /// See device_backend::allocate_lasting.
  static MESHAX_INLINE buffer lasting(std::shared_ptr<device_backend> backend, std::size_t bytes);

  buffer(buffer&& other) noexcept
      : backend_(std::move(other.backend_)),
        data_(std::exchange(other.data_, nullptr)),
        bytes_(std::exchange(other.bytes_, 0)),
        lasting_(other.lasting_) {}

  MESHAX_INLINE buffer& operator=(buffer other) noexcept;

  ~buffer() {
    if (data_ != nullptr) lasting_ ? backend_->deallocate_lasting(data_, bytes_) : backend_->deallocate(data_, bytes_);
  }

  const std::shared_ptr<device_backend>& backend() const { return backend_; }
  std::byte* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

  /// Room for `count` elements. Growing discards the contents, and adds a quarter so that batches of about the same
  /// size never grow it again.
  template <class T>
  T* reserve(index_t count) {
    const std::size_t needed = byte_size(make_dims(count), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    if (needed > bytes_) {
      *this = buffer(backend_);
      *this = buffer(backend_, needed + needed / 4);
    }
    return as<T>();
  }

 private:
  std::shared_ptr<device_backend> backend_;
  std::byte* data_;
  std::size_t bytes_;
  bool lasting_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/buffer.ipp>
#endif
