#pragma once

#include <optional>
#include <utility>
#include <vector>

#include <meshax/array/replica_claims.hpp>
#include <meshax/core/word.hpp>

namespace meshax::detail {

body_watch::body_watch(const device_state& self, const call_arrays& call, int i, const mesh_bits& bits)
    : self_(self),
      bits_(bits),
      active_((call.claims ? call.by == claimant::shard_map || !self.mesh.devices->all_local()
                           : call.by == claimant::shard_map && is_between_gpu_processes()) &&
              !self.context.options().checked) {
  if (!active_) return;
  outer_ = std::exchange(this_body(), {.watch = this});
  if (call.captures && !self.mesh.devices->all_local()) learn(every_axis);
  for (const call_array& argument : call.arguments) {
    const array_state& array = *argument.array;
    const block_state& local = array.locals[i];
    const std::optional<placement>& known = array.known;
    const dims* extents = known ? &known->shape() : nullptr;
    // The extents of an uneven array tell its devices apart.
    for (int d = 0; d < array.cut.rank; ++d) {
      if (extents == nullptr || array.cut.ragged[d] || (*extents)[d] != local.shape[d] * array.cut.blocks(d))
        learn(mask_of(array.cut.over[d]));
    }
    if (argument.digest != nullptr) local.mark = fresh_mark();
  }
}

body_watch::~body_watch() {
  if (active_) this_body() = outer_;
}

void body_watch::learn(axis_mask along) const {
  for (int axis = 0; axis < max_axes; ++axis) {
    if ((along >> axis & 1) != 0) this_body().learnt |= bits_[axis];
  }
}

void body_watch::judge(const array_state& array, const digest_function& digest, claim_verdict& verdict,
                       const block_state& values) const {
  const body_notes& notes = this_body();
  if (!active_ || (notes.learnt == 0 && large_results_ == 0) || digest == nullptr) return;
  axis_mask replicated = 0;
  axis_mask suspect = 0;
  for (int a = 0; a < array.cut.replicated.count; ++a) {
    const int axis = array.cut.replicated.at[a];
    if (array.cut.mesh.sizes[axis] == 1) continue;
    replicated |= 1U << axis;
    if ((notes.learnt & bits_[axis]) != 0) suspect |= 1U << axis;
  }
  // One device may have changed a collective's result, or picked another's, and then all must hash. Threads share the
  // verdict. Processes vote, or else trust no seal.
  const seal found = seal_on(values);
  const bool sealed = (suspect & ~found.along) == 0;
  bool kept = suspect == 0;
  if (array.devices().all_local()) {
    unsigned first = 0;
    kept = kept || (sealed && (verdict.origin.compare_exchange_strong(first, found.origin) || first == found.origin));
  } else if (will_vote(replicated, values)) {
    const std::int64_t mine = kept ? 0 : sealed ? std::int64_t{found.origin} : -1;
    const std::vector<std::int64_t> votes = self_.context.gather_on_host(
        {"a check of a replicated output"}, self_.group(array.cut.replicated), std::span(&mine, 1));
    kept = sealed && std::ranges::count(votes, mine) == std::ssize(votes);
  }
  if (!kept) verdict.doubted = true;
}

// Replicas that met in one collective all know it, and have waited for each other in this body already.
bool body_watch::will_vote(axis_mask replicated, const block_state& values) const {
  if (replicated == 0 || values.bytes() < vote_bytes || !self_.context.backend()->on_host()) return false;
  for (axis_mask along = 0; along <= every_axis; ++along) {
    if ((large_results_ >> along & 1) != 0 && (replicated & ~along) == 0) return true;
  }
  return false;
}

seal body_watch::seal_on(const block_state& values) const {
  if ((this_body().sealed >> values.mark & 1) == 0) return {};
  const seal_record& found = seals_[values.mark];
  const std::size_t bytes = values.bytes();
  if (found.data == values.data && found.bytes == bytes) return {found.along, found.origin};
  // A part, such as a leaf of a tree's sum, is equal on the devices that take the same part.
  const std::uintptr_t offset = address_of(values.data) - address_of(found.data);
  if (offset > found.bytes || bytes > found.bytes - offset) return {};
  return {found.along, static_cast<unsigned>(fingerprint(found.origin, offset, bytes)) | 1U};
}

void body_watch::put_seal(const block_state& values, seal what) {
  seals_[values.mark] = {values.data, values.bytes(), what.along, what.origin};
  this_body().sealed |= note_bits{1} << values.mark;
}

void hash_doubted(const mesh_state& on, const call_arrays& call, std::span<const call_output> outputs) {
  cluster& devices = *on.devices;
  replica_ledger& ledger = devices.replicas();

  struct suspect {
    replica_claim claim;
    digest_function digest;
    std::vector<block_state> locals;
    std::size_t place;  // tells apart the arrays of a tree, which add to one digest
  };
  std::vector<suspect> suspects;
  const auto add = [&](const array_state& array, digest_function digest, std::size_t k, int output, int argument) {
    suspects.push_back({{on.shape, array.cut.replicated, call.by, output, argument}, digest, array.locals, k});
  };
  for (std::size_t k = 0; k < call.arguments.size(); ++k) {
    const call_array& one = call.arguments[k];
    if (call.verdicts[k].doubted.load()) add(*one.array, one.digest, k, -1, one.position);
  }
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    if (outputs[k].verdict.doubted.load()) add(outputs[k].array, outputs[k].digest, k, static_cast<int>(k), -1);
  }

  const auto hash = [&devices, &ledger, suspects = std::move(suspects)] {
    const std::uint64_t number = ledger.next_call();
    if (suspects.empty()) return;
    devices.run([&](int i, device_context& device) {
      if (device.backend()->is_captured()) return;  // by the caller, whose launches meshax does not see
      const traced span(device.tracing(), "hash replicas");
      for (const suspect& one : suspects) {
        const std::uint64_t salt = fingerprint(number, one.place);
        ledger.add(i, device, one.claim, number, [&](std::uint64_t* sum) { one.digest(one.locals[i], salt, sum); });
      }
    });
  };
  if (being_captured() == &devices) {
    ledger.after_launch->emplace_back(hash);
    return;
  }
  hash();
  if (devices.local(0).backend()->on_host()) devices.compare_local_replicas();
}

void claim_host_data(const array_state& array, digest_function digest) {
  cluster& devices = array.devices();
  if (digest == nullptr || devices.all_local() || array.cut.mesh.size(array.cut.replicated) == 1) return;
  replica_ledger& ledger = devices.replicas();
  const std::uint64_t number = ledger.next_call();
  devices.run([&](int i, device_context& device) {
    ledger.add(i, device, {array.cut.mesh, array.cut.replicated, claimant::shard}, number,
               [&](std::uint64_t* sum) { digest(array.locals[i], fingerprint(number), sum); });
  });
}

seal seal_on(const block_state& values) {
  const body_watch* watch = this_body().watch;
  return watch == nullptr ? seal{} : watch->seal_on(values);
}

void put_seal(const block_state& values, seal what) {
  if (body_watch* watch = this_body().watch; watch != nullptr && what.along != 0) watch->put_seal(values, what);
}

void seal_result(const block_state& values, axis_mask along, seal input, const operation& call) {
  body_watch* watch = this_body().watch;
  if (watch == nullptr || along == 0) return;
  // The input's axes carry over only if the devices chose the same input, and made the same call on it.
  const std::uint64_t source = (input.along & ~along) == 0 ? 0 : fingerprint(along, call.fingerprint());
  const auto origin = static_cast<unsigned>(fingerprint(watch->next_origin(), input.origin + source)) | 1U;
  watch->put_seal(values, {along | input.along, origin});
}

}  // namespace meshax::detail
