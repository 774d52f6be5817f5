#pragma once

// ring_lookup against the hand-written baseline, like for like: the same two MPI processes, table, ids and output.

#include <mpi.h>

#include <algorithm>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/mpi.hpp>

#include "mpi_baseline.hpp"
#include "tables.hpp"
#include "timing.hpp"

namespace bench::lookup {

struct side {
  double ms;  // the median over the batches, of the slower process
  std::vector<std::size_t> output_hashes;
};

/// Gives `look_up` the same batches on every call.
inline side time_side(int rank, std::span<std::int64_t> ids, std::span<float> out,
                      const std::function<void()>& look_up) {
  id_source source(rank);
  std::ranges::fill(out, -1.0F);
  std::vector<double> times(batches);
  std::vector<std::size_t> hashes;
  for (double& time : times) {
    source.fill(ids);
    MPI_Barrier(MPI_COMM_WORLD);
    time = milliseconds_of(look_up);
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (!rows_match(ids, out.data())) throw std::runtime_error("wrong rows");
    hashes.push_back(std::hash<std::string_view>{}({reinterpret_cast<const char*>(out.data()), out.size_bytes()}));
  }
  return {median(times), hashes};
}

template <class Table>
void compare(const mesh_type& mesh, const Table& table, const std::string& suffix) {
  namespace mx = meshax;
  const int rank = mesh.first_local();
  auto ids = mx::empty<std::int64_t, mx::spec<shards>>(mesh, {2 * ids_a_device});
  auto rows = mx::empty<float, mx::spec<shards, mx::none>>(mesh, {2 * ids_a_device, width});
  const std::span<std::int64_t> my_ids(ids.local_shard(rank).data_handle(), ids_a_device);
  const std::span<float> my_rows(rows.local_shard(rank).data_handle(), ids_a_device * width);

  mpi_baseline baseline(mesh.size());
  const side by_hand =
      time_side(rank, my_ids, my_rows, [&] { baseline.look_up(table, my_ids.data(), my_rows.data()); });

  auto rings =
      mx::per_device(mesh, [](auto& device) { return mx::make_ring<std::int64_t, float, shards>(device, width); });
  const auto look_up = mx::shard_map([&](auto& device, auto mine, auto out) {
    const auto serve = [&](key_view keys, row_view found, mx::cpu::stream stream) { table(keys, found, stream); };
    mx::ring_lookup(rings[device], mine, mx::on_stream(serve), mx::into(out));
  });
  const side ours = time_side(rank, my_ids, my_rows, [&] { look_up(ids, mx::into(rows)); });

  if (ours.output_hashes != by_hand.output_hashes) throw std::runtime_error("meshax's rows are not the baseline's");
  if (rank != 0) return;
  report("speedup" + suffix, by_hand.ms / ours.ms);
  report("mpi_meshax" + suffix + "_ms", ours.ms);
  report("mpi_by_hand" + suffix + "_ms", by_hand.ms);
}

inline void compare_on_processes() {
  // As a hand-written program does. The thread level that meshax asks for would add locks to the baseline's calls.
  MPI_Init(nullptr, nullptr);
  {
    const mesh_type mesh = meshax::make_mesh<shards>(meshax::mpi::devices());
    compare(mesh, probing_tables(mesh).of(mesh.first_local()), "");
    compare(mesh, abseil_table(mesh.first_local(), mesh.size()), "_with_abseil");
  }
  MPI_Finalize();
}

}  // namespace bench::lookup
