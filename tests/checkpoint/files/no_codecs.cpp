// A build without the optional codecs says which one a chunk needs.

#undef MESHAX_LINK_ZLIB
#undef MESHAX_LINK_BLOSC

#include <cstdio>

#include <meshax/checkpoint/zarr/decompressor.hpp>

int main() {
  using meshax::detail::compression;
  for (const compression kind : {compression::zstd, compression::deflate, compression::blosc}) {
    try {
      meshax::detail::make_decompressor(kind, "w/0");
    } catch (const meshax::error& cause) {
      std::puts(cause.what());
    }
  }
}
