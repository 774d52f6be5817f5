#pragma once

// The lookup as a careful C++ user writes it: de-duplication in an Abseil map, MPI_Alltoallv, reused buffers.

#include <absl/container/flat_hash_map.h>
#include <mpi.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "tables.hpp"
#include "workload.hpp"

namespace bench::lookup {

class mpi_baseline {
 public:
  explicit mpi_baseline(int ranks)
      : ranks_(ranks),
        rows_(n * width),
        served_(n * ranks * width),
        packed_(n),
        asked_(n * ranks),
        slot_(n),
        sent_(ranks),
        got_(ranks),
        sent_at_(ranks),
        got_at_(ranks) {
    MPI_Type_contiguous(width, MPI_FLOAT, &row_);
    MPI_Type_commit(&row_);
  }
  mpi_baseline(const mpi_baseline&) = delete;
  mpi_baseline& operator=(const mpi_baseline&) = delete;
  ~mpi_baseline() { MPI_Type_free(&row_); }

  template <class Table>
  void look_up(const Table& table, const std::int64_t* ids, float* out) {
    const int ranks = ranks_;
    seen_.erase(seen_.begin(), seen_.end());
    std::ranges::fill(sent_, 0);
    for (std::int64_t i = 0; i < n; ++i) {
      const auto [it, fresh] = seen_.try_emplace(ids[i], sent_[ids[i] % ranks]);
      sent_[ids[i] % ranks] += fresh ? 1 : 0;
      slot_[i] = it->second;
    }
    std::exclusive_scan(sent_.begin(), sent_.end(), sent_at_.begin(), 0);
    for (std::int64_t i = 0; i < n; ++i) packed_[slot_[i] += sent_at_[ids[i] % ranks]] = ids[i];
    MPI_Alltoall(sent_.data(), 1, MPI_INT, got_.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::exclusive_scan(got_.begin(), got_.end(), got_at_.begin(), 0);
    MPI_Alltoallv(packed_.data(), sent_.data(), sent_at_.data(), MPI_INT64_T, asked_.data(), got_.data(),
                  got_at_.data(), MPI_INT64_T, MPI_COMM_WORLD);
    const std::int64_t count = got_at_.back() + got_.back();
    table(key_view(asked_.data(), count), row_view(served_.data(), count, width), {});
    MPI_Alltoallv(served_.data(), got_.data(), got_at_.data(), row_, rows_.data(), sent_.data(), sent_at_.data(), row_,
                  MPI_COMM_WORLD);
    for (std::int64_t i = 0; i < n; ++i) std::memcpy(&out[i * width], &rows_[slot_[i] * width], row_bytes);
  }

 private:
  static constexpr std::int64_t n = ids_a_device;

  int ranks_;
  MPI_Datatype row_ = MPI_DATATYPE_NULL;
  std::vector<float> rows_, served_;
  std::vector<std::int64_t> packed_, asked_;
  std::vector<int> slot_, sent_, got_, sent_at_, got_at_;
  absl::flat_hash_map<std::int64_t, int> seen_;
};

}  // namespace bench::lookup
