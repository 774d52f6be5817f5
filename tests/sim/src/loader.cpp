#include "loader.hpp"

#include <fatbinary_section.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "ptx/addresses.hpp"
#include "scheduler.hpp"
#include "stand_alone.hpp"

namespace sim::detail {

struct fat_binary {
  const std::byte* image = nullptr;
  std::unique_ptr<ptx::module> code;
  std::vector<void**> managed;  ///< where the host's code looks for the address of each __managed__ variable
};

namespace {

// NVIDIA does not document these two. They are as nvcc 12 and 13 write them.
struct image_header {
  std::uint32_t magic;
  std::uint16_t version, header_bytes;
  std::uint64_t bytes;
};

struct entry_header {
  std::uint16_t kind, version;
  std::uint32_t header_bytes;
  std::uint64_t bytes;
  std::uint32_t compressed_bytes, options, code_version, architecture;
};

template <class Header>
Header header_at(const std::byte* address) {
  Header header;
  std::memcpy(&header, address, sizeof header);
  return header;
}

/// The PTX for the oldest architecture, which has the fewest instructions.
std::string_view ptx_of(const std::byte* image) {
  constexpr std::uint16_t ptx_kind = 1;
  const auto whole = header_at<image_header>(image);
  std::map<std::uint32_t, std::string_view> texts;
  for (const std::byte* at = image + whole.header_bytes; at < image + whole.header_bytes + whole.bytes;) {
    const auto entry = header_at<entry_header>(at);
    const auto* text = reinterpret_cast<const char*>(at + entry.header_bytes);
    if (entry.kind == ptx_kind && entry.compressed_bytes == 0)
      texts[entry.architecture] = {text, strnlen(text, entry.bytes)};
    at += entry.header_bytes + entry.bytes;
  }
  if (texts.empty()) throw ptx::unsupported("it holds no plain PTX; compile with -arch=compute_80 --no-compress");
  return texts.begin()->second;
}

/// What MESHAX_SIM_PTX names, or null.
ptx::module* edited_module() {
  static ptx::module* const edited = []() -> ptx::module* {
    const char* path = std::getenv("MESHAX_SIM_PTX");
    if (path == nullptr) return nullptr;
    const std::ifstream file(path);
    if (!file) end_program(std::string("MESHAX_SIM_PTX: cannot read ") + path);
    return new ptx::module(*new std::string((std::ostringstream() << file.rdbuf()).str()));
  }();
  return edited;
}

ptx::module& module_of(fat_binary& binary) {
  if (!binary.code) binary.code = std::make_unique<ptx::module>(ptx_of(binary.image));
  return *binary.code;
}

/// Returns `f()`, and makes a violation of PTX that it cannot read.
template <class F>
decltype(auto) reading(const char* mangled_name, F f) {
  try {
    return f();
  } catch (const ptx::unsupported& cause) {
    violation("unsupported", "the simulator cannot load " + ptx::demangled(mangled_name) + ": " + cause.what());
    throw refusal(cudaErrorNoKernelImageForDevice);
  }
}

std::string without_parameters(std::string signature) {
  int depth = 0;
  while (signature.ends_with(')') || depth > 0) {
    depth += static_cast<int>(signature.back() == ')') - static_cast<int>(signature.back() == '(');
    signature.pop_back();
  }
  return signature.starts_with("void ") ? signature.substr(signature.find(' ') + 1) : signature;
}

void decode(kernel& k) {
  ptx::function* code = edited_module() == nullptr ? nullptr : edited_module()->find_function(k.mangled_name);
  if (code == nullptr) code = module_of(*k.binary).find_function(k.mangled_name);
  if (code == nullptr) throw ptx::unsupported("its object's PTX does not define it");
  k.static_shared_bytes = code->static_shared_bytes();
  k.name = "the kernel " + without_parameters(ptx::demangled(k.mangled_name));
  k.code = code;
}

std::map<const void*, std::pair<fat_binary*, const char*>>& registered_variables() {
  static auto* const all = new std::map<const void*, std::pair<fat_binary*, const char*>>;
  return *all;
}

}  // namespace

std::map<const void*, kernel>& registered_kernels() {
  static auto* const all = new std::map<const void*, kernel>;
  return *all;
}

kernel& load_kernel(const void* stub) {
  expect(valid_gpu(current().gpu), cudaErrorNoDevice);
  const auto found = registered_kernels().find(stub);
  require(found != registered_kernels().end(), cudaErrorInvalidDeviceFunction, "invalid argument",
          "the function is no kernel");
  kernel& k = found->second;
  if (k.code == nullptr) reading(k.mangled_name, [&k] { decode(k); });
  if (const machine::placement here{&k, current().process, current().gpu};
      !the_machine().loaded_kernels.contains(here)) {
    synchronize_implicitly();
    the_machine().loaded_kernels.insert(here);
  }
  return k;
}

const allocation& variable_of(const void* symbol) {
  expect(valid_gpu(current().gpu), cudaErrorNoDevice);
  const auto found = registered_variables().find(symbol);
  require(found != registered_variables().end(), cudaErrorInvalidSymbol, "invalid argument",
          "the symbol is no __device__ or __constant__ variable");
  return reading(found->second.second, [&found]() -> const allocation& {
    const ptx::variable* v = module_of(*found->second.first).find_variable(found->second.second);
    if (v == nullptr) throw ptx::unsupported("its object's PTX does not define it");
    return ptx::storage_of(*v, current());
  });
}

}  // namespace sim::detail

using namespace sim::detail;

cudaError_t cudaGetSymbolAddress(void** devPtr, const void* symbol) {
  return cuda_call(__func__, [&] { *devPtr = variable_of(symbol).address; });
}

// What the code that nvcc generates calls. It is declared in the toolkit's crt/host_runtime.h.
extern "C" {

void** __cudaRegisterFatBinary(void* fatCubin) {
  const machine_lock lock;
  finish_at_exit();
  const auto* image = reinterpret_cast<const std::byte*>(static_cast<const __fatBinC_Wrapper_t*>(fatCubin)->data);
  return reinterpret_cast<void**>(new fat_binary{image});
}

// A module is read at its first use, and kept, since its kernels may still be pending when the program exits.
void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
void __cudaUnregisterFatBinary(void** /*handle*/) {}

char __cudaInitModule(void** handle) {
  const auto place_managed_variables = [handle] {
    for (void** address : reinterpret_cast<fat_binary*>(handle)->managed)
      *address = variable_of(static_cast<void*>(address)).address;
  };
  return cuda_call(__func__, place_managed_variables) == cudaSuccess ? 1 : 0;
}

void __cudaRegisterFunction(void** handle, const char* hostFun, char* /*deviceFun*/, const char* deviceName,
                            int /*thread_limit*/, uint3* /*tid*/, uint3* /*bid*/, dim3* /*bDim*/, dim3* /*gDim*/,
                            int* /*wSize*/) {
  const machine_lock lock;
  registered_kernels().try_emplace(hostFun, kernel{reinterpret_cast<fat_binary*>(handle), deviceName});
}

void __cudaRegisterVar(void** handle, char* hostVar, char* /*deviceAddress*/, const char* deviceName, int /*ext*/,
                       size_t /*size*/, int /*constant*/, int /*global*/) {
  const machine_lock lock;
  registered_variables().try_emplace(hostVar, reinterpret_cast<fat_binary*>(handle), deviceName);
}

void __cudaRegisterManagedVar(void** handle, void** hostVarPtrAddress, char* deviceAddress, const char* deviceName,
                              int ext, size_t size, int constant, int global) {
  __cudaRegisterVar(handle, reinterpret_cast<char*>(hostVarPtrAddress), deviceAddress, deviceName, ext, size, constant,
                    global);
  reinterpret_cast<fat_binary*>(handle)->managed.push_back(hostVarPtrAddress);
}
}
