#pragma once

#include <meshax/backend/cpu/executor.hpp>

namespace meshax::detail {

void cpu_executor::check_pointer(const std::byte* data) { require(data != nullptr, "the buffer is a null pointer"); }

}  // namespace meshax::detail
