#pragma once

#include <algorithm>
#include <utility>

#include <meshax/core/arithmetic.hpp>
#include <meshax/runtime/replica_ledger.hpp>

namespace meshax::detail {

void replica_ledger::add(int i, device_context& device, const replica_claim& claim, std::uint64_t call,
                         function_ref<void(std::uint64_t*)> digest) {
  const bool on_host = device.backend()->on_host();
  std::vector<entry>& mine = locals_[i];
  auto found = std::ranges::find_if(mine, [&](const entry& one) { return one.known.claim == claim; });
  if (found == mine.end()) {
    buffer sum(device.backend(), on_host ? 0 : sizeof(std::uint64_t));
    if (!on_host) device.backend()->fill(sum.data(), 0, sum.bytes());
    found = mine.insert(found, {{claim, device.id()}, std::move(sum)});
    has_entries_ = true;
  }
  digest(on_host ? &found->known.digest : found->on_gpu.as<std::uint64_t>());
  found->known.calls += fingerprint(call);
}

std::vector<replica_ledger::record> replica_ledger::take_records(int i, device_context& device) {
  std::vector<record> records;
  records.reserve(locals_[i].size());
  for (const entry& one : locals_[i]) {
    record& taken = records.emplace_back(one.known);
    if (one.on_gpu.bytes() != 0) device.download(as_bytes(&taken.digest), one.on_gpu.data(), one.on_gpu.bytes());
  }
  locals_[i].clear();
  has_entries_ = false;
  return records;
}

void replica_ledger::require_equal(std::span<const record> all) {
  const auto leader = [](const record& r) { return r.claim.mesh.peer(static_cast<int>(r.device), r.claim.over, 0); };
  std::vector<const record*> firsts;
  for (const record& one : all) {
    if (one.device < 0) continue;
    const auto first = std::ranges::find_if(firsts, [&](const record* other) {
      return other->calls == one.calls && other->claim == one.claim && leader(*other) == leader(one);
    });
    if (first == firsts.end()) {
      firsts.push_back(&one);
    } else if ((*first)->digest != one.digest) {
      const replica_claim& claim = one.claim;
      const bool from_body = claim.by == claimant::shard_map;
      fail(claim.by == claimant::shard
               ? "shard: the host data"
               : concat(from_body ? "shard_map: " : "vmap, pmap or xmap: ",
                        claim.output >= 0 ? concat("output ", claim.output)
                                          : concat("the array given to into() as argument ", claim.argument)),
           " is not replicated, though its spec claims so: it differs between devices ", (*first)->device, " and ",
           one.device,
           from_body ? "; name the axis in the spec, or combine the devices' parts with psum or all_gather"
                     : "; give every process the same host values",
           ", and leave no element uninitialised");
    }
  }
}

}  // namespace meshax::detail
