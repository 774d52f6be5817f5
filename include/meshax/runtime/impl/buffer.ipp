#pragma once

#include <meshax/runtime/buffer.hpp>

namespace meshax::detail {

buffer& buffer::operator=(buffer other) noexcept {
  std::swap(backend_, other.backend_);
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

}  // namespace meshax::detail
