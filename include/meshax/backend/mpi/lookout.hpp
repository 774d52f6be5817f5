#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <meshax/backend/mpi/inquiries.hpp>
#include <meshax/backend/mpi/private_comm.hpp>
#include <meshax/runtime/lookout.hpp>

namespace meshax::detail {

/// For devices that MPI has made but does not link. A process that ends or calls MPI_Finalize says how many calls it
/// has made with its two neighbours in each group. Any of those that has made more would wait in vain.
class mpi_lookout final : public lookout {
 public:
  MESHAX_INLINE mpi_lookout(std::shared_ptr<private_comm> comm, std::uint64_t set);
  MESHAX_INLINE ~mpi_lookout() override;

  MESHAX_INLINE void note_call(const device_group& group) override;
  MESHAX_INLINE void check(function_ref<std::optional<standing>()> where) override;

 private:
  MESHAX_INLINE message_counts& calls_with(int peer);
  MESHAX_INLINE void read_notices(std::optional<standing> stuck);
  MESHAX_INLINE void leave(const std::string& reason) noexcept;

  // The process's mutex guards all of this.
  std::shared_ptr<private_comm> comm_;
  std::uint64_t set_;
  bool has_left_ = false;
  deadline::clock::time_point next_look_;
  std::map<int, message_counts> calls_;  // as if each were a send to the member ahead
  std::vector<int> strangers_;           // neighbours that may not know that they are
  std::map<int, mpi_notice> stopped_;
  std::optional<inquiries> asking_;
  deadline::clock::time_point asking_since_;
  std::uint64_t waits_ = 0;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/lookout.ipp>
#endif
