#pragma once

// The kernels and variables that nvcc's objects register when the program starts.

#include "memory.hpp"
#include "ptx/module.hpp"

namespace sim::detail {

struct fat_binary;

struct kernel {
  fat_binary* binary = nullptr;
  const char* mangled_name = nullptr;
  std::int64_t runs = 0;  ///< over all resets

  // Set when it is first used.
  ptx::function* code = nullptr;
  std::string name;
  std::size_t static_shared_bytes = 0;
};

/// By the address of the host's stub.
std::map<const void*, kernel>& registered_kernels();

/// The kernel, ready to run on the current GPU. Its first use there waits for all the process's work.
kernel& load_kernel(const void* stub);
/// The current GPU's copy of the variable whose shadow on the host is `symbol`.
const allocation& variable_of(const void* symbol);

}  // namespace sim::detail
