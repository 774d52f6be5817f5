#pragma once

#include <meshax/backend/in_process/thread_transport.hpp>

namespace meshax::detail {

ticket thread_transport::post(const operation& op, const device_group& /*group*/, std::span<const transfer> transfers) {
  return board_->post(me_, op, transfers);
}

void thread_transport::join(ticket posted) { board_->join(me_, posted); }

void thread_transport::exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                        std::span<std::byte> all) {
  board_->exchange_records(me_, op, group, mine, all);
}

void thread_transport::abandon() noexcept { board_->abandon(me_); }

}  // namespace meshax::detail
