#pragma once

#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include <meshax/checkpoint.hpp>

#include "support/machine.hpp"

namespace test {

namespace fs = std::filesystem;
using names = std::vector<std::string>;

/// A temporary folder that all the processes of a mesh share.
class folder {
 public:
  template <mx::device_mesh Mesh>
  explicit folder(const Mesh& mesh) : devices_(mx::detail::access::state(mesh).devices) {
    const auto tokens = mx::detail::gather_from_processes(*devices_, {"a test's folder"}, mx::detail::fresh_token());
    path_ = fs::temp_directory_path() / ("meshax-test-" + std::to_string(tokens[0]));
    alone([&] { fs::create_directory(path_); });
  }
  folder(const folder&) = delete;
  folder& operator=(const folder&) = delete;
  ~folder() {
    alone([&] { fs::remove_all(path_); });
  }

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& inner) const { return path_ / inner; }
  names entries(const fs::path& inner = "") const { return mx::detail::list_folder(path_ / inner); }

  /// One process calls `change` while the others wait.
  void alone(mx::detail::function_ref<void()> change) const {
    mx::detail::gather_from_processes(*devices_, {"a test's barrier"}, 0);
    if (devices_->first_local() == 0) change();
    mx::detail::gather_from_processes(*devices_, {"a test's barrier"}, 0);
  }

 private:
  std::shared_ptr<mx::detail::cluster> devices_;
  fs::path path_;
};

inline std::string read_file(const fs::path& path) {
  std::ifstream in(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

inline void write_file(const fs::path& path, const std::string& bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

/// While it lives, this process can write no file longer than `bytes`.
class file_size_limit {
 public:
  explicit file_size_limit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{std::min(bytes, before_.rlim_max), before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  file_size_limit(const file_size_limit&) = delete;
  file_size_limit& operator=(const file_size_limit&) = delete;
  ~file_size_limit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

/// Unlike message_of, it does not ask other processes.
inline std::string own_message(mx::detail::function_ref<void()> f) {
  try {
    f();
  } catch (const mx::error& cause) {
    return cause.what();
  }
  return "(nothing was thrown)";
}

inline mx::checkpoint required(const std::optional<mx::checkpoint>& latest) {
  if (!latest) throw mx::error("the series has no step");
  return *latest;
}

/// Cuts even tiny arrays into several files and buffers.
inline mx::save_options in_crumbs(int zstd_level = 0) {
  return {.replicas = {.min_slice_bytes = 0}, .zstd_level = zstd_level, .chunk_bytes = 64, .buffer_bytes = 24};
}

using whole_matrix = mx::spec<mx::none, mx::none>;
using by_rows = mx::spec<x, mx::none>;

}  // namespace test
