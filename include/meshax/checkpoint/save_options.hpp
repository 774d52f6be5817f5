#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include <meshax/checkpoint/replica_slices.hpp>

namespace meshax {

struct save_options {
  /// The caller's own notes, as UTF-8 text. Across processes, those of device 0 are saved.
  std::map<std::string, std::string> metadata{};

  replica_options replicas{};

  /// 0 stores the bytes as they are. Others are zstd's levels: 1 to 22, or negative for more speed.
  int zstd_level = 0;

  /// Slices are cut into files of at most this size. A restore reads whole files.
  std::size_t chunk_bytes = std::size_t{16} << 20;

  /// The most that each device copies to the host at a time in a synchronous save.
  std::size_t buffer_bytes = std::size_t{4} << 20;

  /// The names of some arrays' dimensions. xarray needs them for all, so the others then get NAME_dim_0 and so on.
  std::map<std::string, std::vector<std::string>> dimension_names{};

  /// In a series that saves deltas, makes this save a full one. Across processes, that of device 0 decides.
  bool full = false;
};

}  // namespace meshax
