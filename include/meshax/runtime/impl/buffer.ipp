#pragma once

#include <meshax/runtime/buffer.hpp>

namespace meshax::detail {

buffer& buffer::operator=(buffer other) noexcept {
  std::swap(backend_, other.backend_);
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  std::swap(lasting_, other.lasting_);
  return *this;
}

buffer buffer::lasting(std::shared_ptr<device_backend> backend, std::size_t bytes) {
  buffer made(std::move(backend));
  if (bytes != 0) made.data_ = made.backend_->allocate_lasting(bytes);
  made.bytes_ = bytes;
  made.lasting_ = true;
  return made;
}

}  // namespace meshax::detail
