#pragma once

#include <exception>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include <meshax/backend/nccl/transport.hpp>
#include <meshax/runtime/lookout.hpp>

namespace meshax::detail {

/// NCCL between processes with one GPU each. They compare their calls through stamps, with no wait on the host.
class nccl_process_link final : public nccl_transport {
 public:
  nccl_process_link(std::shared_ptr<nccl_fabric> fabric, std::shared_ptr<gpu_backend> backend, int id)
      : nccl_transport(std::move(fabric), std::move(backend), id, std::make_unique<stamp_book>(id)) {}

  /// Sends nothing. NCCL would hold the GPU until the peers came for it, and they may be waiting for this process.
  MESHAX_INLINE ~nccl_process_link() override;

  /// Every process must get one. It tells of other nodes what the board tells of this one.
  void look_out_with(std::unique_ptr<lookout> other) { lookout_ = std::move(other); }

  MESHAX_INLINE void launch_graph(function_ref<void()> launch) override;
  void begin_call() override { begins_call_ = true; }
  MESHAX_INLINE ticket post(const operation& op, const device_group& group,
                            std::span<const transfer> transfers) override;

  /// A collective of NCCL's holds up the stamps in its group, and mixes every member's data. So all agree first, in
  /// log2(N) rounds. It declines a small call, whose data can travel in those rounds.
  MESHAX_INLINE std::optional<ticket> post_native(const operation& op, const device_group& group,
                                                  const native_collective& call) override;
  MESHAX_INLINE void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                      std::span<std::byte> all) override;
  MESHAX_INLINE bool is_on_one_node(const device_group& group) const override;

  /// If the posts end by themselves, the peers are told later, by `give_up`, which knows the cause.
  MESHAX_INLINE void abandon() noexcept override;
  MESHAX_INLINE void check_health() override;
  MESHAX_INLINE void give_up(const std::string& reason) noexcept override;

 private:
  /// Learns the others' nodes. That also connects the peers of the rounds, so that a notice can reach them.
  MESHAX_INLINE void after_connecting() override;

  /// Every rank posts in one order, and so never waits in CUDA for a launch that it is holding up.
  void together(const operation& /*op*/, const device_group& /*group*/, const capture& /*current*/,
                function_ref<void()> launch) override {
    launch();
  }

  /// One NCCL group of stamps and `data`, and the stream's wait for the right stamps.
  MESHAX_INLINE void launch_stamped(const operation& op, const device_group& group, const capture& current,
                                    const contacts& peers, std::span<const transfer> data);

  /// Calls with no peer in common would never meet, so each also sends a stamp round its group. Adds that to `peers`.
  MESHAX_INLINE void greet(const operation& op, const device_group& group, const capture& current, contacts& peers);

  /// The same on every member.
  MESHAX_INLINE bool is_new(const operation& op, const device_group& group);

  MESHAX_INLINE bool ends_within(std::chrono::milliseconds allowed) noexcept;
  MESHAX_INLINE void refuse_if_abandoned();
  MESHAX_INLINE void post_farewell(ncclComm_t comm);

  /// Gives the notices of a failure a moment to get out.
  MESHAX_INLINE void linger();

  void note_call(const device_group& group) {
    if (lookout_) lookout_->note_call(group);
  }

  std::unique_ptr<lookout> lookout_;
  device_group everyone_ = fabric_->devices.everyone(id_);  // The set's own list goes before its devices do.
  value_waits waits_;
  std::vector<std::uint64_t> nodes_;                        // a fingerprint for each device
  std::map<std::uint64_t, std::set<std::uint64_t>> calls_;  // the first kinds of call of each group
  bool begins_call_ = false;
  bool abandoned_ = false;
  bool said_farewell_ = false;
  bool has_listeners_ = true;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/process_link.ipp>
#endif
