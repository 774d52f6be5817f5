#pragma once

#include <algorithm>

#include <meshax/backend/mpi/inquiries.hpp>
#include <meshax/core/arithmetic.hpp>
#include <meshax/runtime/disagreement.hpp>

namespace meshax::detail {

bool inquiry_pace::is_due(deadline::clock::duration waited) {
  if (waited < next_) return false;
  next_ = waited + std::min<deadline::clock::duration>(waited, std::chrono::seconds(1));
  return true;
}

void inquiries::ask_if_due(deadline::clock::duration waited) {
  if (!pace_.is_due(waited)) return;
  mpi_notice notice{.set = set_, .asked = {.origin = comm_.rank(), .wait = wait_, .call = awaited_.op.fingerprint()}};
  send(notice);
}

std::optional<std::string> inquiries::consider(mpi_notice notice, message_counts started) {
  inquiry& asked = notice.asked;
  const int self = comm_.rank();
  if (notice.has_stopped || asked.sequence < started.of(!asked.sends)) return std::nullopt;
  if (asked.origin == self) {
    if (asked.wait != wait_) return std::nullopt;
    return circle_text({self, to_string(awaited_.op), 0, awaited_.op.advice}, {asked.other, notice.text},
                       asked.other_differs, asked.hops + 1);
  }
  // Only one inquiry has to go round a circle. With the devices in a scrambled order, the others end after a few hops.
  if (fingerprint(asked.origin) < fingerprint(self) || asked.hops >= comm_.size()) return std::nullopt;
  if (const bool differs = awaited_.op.fingerprint() != asked.call;
      asked.hops++ == 0 || (differs && !asked.other_differs)) {
    asked.other = self;
    asked.other_differs = differs;
    notice.set_text(to_string(awaited_.op));
  }
  send(notice);
  return std::nullopt;
}

void inquiries::send(mpi_notice& notice) {
  notice.asked.sequence = awaited_.sequence;
  notice.asked.sends = awaited_.sends;
  comm_.notices().send(awaited_.peer, notice);
}

}  // namespace meshax::detail
