// An input is a safetensors file or its index, a manifest, or an array's metadata and after a zero byte the file of its
// first chunk. In Zarr v2, a byte 1 parts .zarray from .zattrs. fuzz_orbax.hpp has one more kind. A reader may refuse
// an input with a meshax::error, and do nothing else: no other exception, no crash, no large allocation.

#include <sys/types.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/manifest.hpp>
#include <meshax/checkpoint/safetensors/header.hpp>
#include <meshax/checkpoint/table_clocks.hpp>
#include <meshax/checkpoint/zarr/array_metadata_v2.hpp>
#include <meshax/checkpoint/zarr/array_reader.hpp>

#include "fuzz_orbax.hpp"

// The fuzzer's own limit holds only for the heap.
extern "C" void* __real_mmap(void* at, std::size_t bytes, int protection, int flags, int file, off_t offset);
extern "C" void* __wrap_mmap(void* at, std::size_t bytes, int protection, int flags, int file, off_t offset) {
  if (bytes > std::size_t{128} << 20) std::abort();
  return __real_mmap(at, bytes, protection, flags, file, offset);
}

namespace {

namespace detail = meshax::detail;

detail::zarr_array parse_array(std::string_view text) {
  const std::size_t border = text.find('\1');
  if (border == std::string_view::npos) return detail::parse_zarr_array(text, "zarr.json");
  return detail::parse_zarr_v2_array(text.substr(0, border), ".zarray", text.substr(border + 1), ".zattrs");
}

void read_array(std::string_view text, std::string_view stored) {
  const detail::stored_array array{parse_array(text)};
  // blosc needs its whole chunk in memory.
  if (array.codecs.compressor == detail::compression::blosc && array.chunk_shape.product() > 1 << 20) return;
  const detail::box chunk = detail::whole(array.chunk_shape);
  detail::box part = detail::intersect(chunk, detail::whole(array.shape));
  for (int d = 0; d < part.shape.rank; ++d) part.shape[d] = detail::lesser(part.shape[d], d < 2 ? 7 : 2);
  std::vector<std::byte> values(detail::byte_size(part.shape, array.type.bytes));
  const auto read = [&](std::uint64_t offset, std::span<std::byte> to) {
    if (offset > stored.size() || to.size() > stored.size() - offset) std::abort();
    std::memcpy(to.data(), stored.data() + offset, to.size());
  };
  detail::array_reader(array).read_chunk({"chunk", read, 0, stored.size()}, chunk,
                                         {part, values.data(), array.type.bytes});
}

/// Every tensor that is not refused lies within the file, and has the bytes of its shape.
void read_safetensors(std::string_view bytes) {
  const detail::safetensors_header header = detail::read_safetensors_header({"safetensors", std::string(bytes)});
  for (const auto& [name, tensor] : header.tensors) {
    if (header.data_start + tensor.offset + tensor.bytes > bytes.size()) std::abort();
    if (tensor.refusal.empty() && tensor.bytes != detail::byte_size(tensor.shape, tensor.type.bytes)) std::abort();
  }
}

/// Mutations would never get past the checksum, so this repairs it.
void read_manifest(std::string_view text) {
  detail::json document = detail::parse_json(text, "zarr.json");
  const auto body = detail::json::json_pointer("/attributes/meshax");
  if (document.contains(body) && document[body].is_object() && document[body].erase("crc32c") != 0) {
    const std::uint32_t checksum = detail::crc32c(document[body].dump());
    document[body]["crc32c"] = checksum;
  }
  if (const auto contents = detail::parse_manifest(document.dump(), "zarr.json")) {
    for (const auto& [name, settings] : contents->tables) detail::parse_clocks(settings, name);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view text = input.substr(0, input.find('\0'));
  try {
    if (input.starts_with("orbax")) {
      fuzz_orbax::read(input.substr(5));
    } else if (text.size() < sizeof(std::uint64_t)) {
      read_safetensors(input);
    } else if (text.size() < size) {
      read_array(text, input.substr(text.size() + 1));
    } else if (text.find("weight_map") != std::string_view::npos) {
      detail::parse_safetensors_index(text, "index.json");
    } else {
      read_manifest(text);
    }
  } catch (const meshax::error&) {
    return 0;
  }
  return 0;
}
