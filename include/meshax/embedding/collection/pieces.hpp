#pragma once

// What the devices tell each other of a batch, and the layout of their keys and rows that follows from it.
//
// A device *wants* its batch's distinct keys, which lie bin by bin. Every device that holds a key is told of it, so
// that replicas insert, evict and train alike. There the key is an *arrival*. Arrivals have two orders: by sender and
// then by slot on the *wire*, and by slot and then by sender in the tables.

#include <cstdint>

#include <meshax/embedding/collection/plan.hpp>

namespace meshax::detail {

struct batch_fault {
  enum kind_type : std::int32_t { none, offset_count, weight_count, no_weights, too_many, offset, last, id, length };

  kind_type kind = none;
  std::int32_t feature = 0;
  index_t at = 0;
  index_t value = 0;
  index_t other = 0;
};

/// A *record* for a peer is this, and then the count of its keys in each slot.
struct alignas(16) batch_header {
  std::uint64_t collection = 0;
  std::uint64_t ticket = 0;
  index_t largest = 0;  // the most keys that the sender wants from another device
  batch_fault fault{};
};

/// Where a wanted key's row lies among all of them, in elements, and its width.
struct key_row {
  std::uint64_t bits;

  MESHAX_HOST_DEVICE static key_row of(index_t place, index_t width) {
    return {static_cast<std::uint64_t>(place << 24 | width)};
  }
  MESHAX_HOST_DEVICE index_t place() const { return static_cast<index_t>(bits >> 24); }
  MESHAX_HOST_DEVICE index_t width() const { return static_cast<index_t>(bits & 0xffffff); }
};

/// The records, to each device and then from each, and their running sums. A GPU has its own copy of both, since it
/// could not be sent the sums without a wait.
struct piece_layout {
  /// *Starts* count keys, and *places* the elements of their rows. One array has the wanted rows and then the others'.
  enum list { wanted_starts, wanted_places, wire_starts, wire_places, table_starts, lists };

  plan_arrays plan;
  std::byte* records;
  index_t* sums;

  MESHAX_HOST_DEVICE index_t record_bytes() const {
    return index_t{sizeof(batch_header)} + (plan.slot_count + 3) / 4 * 16;
  }
  MESHAX_HOST_DEVICE index_t bytes_one_way() const { return plan.devices * record_bytes(); }
  MESHAX_HOST_DEVICE batch_header* to(index_t device) const {
    return reinterpret_cast<batch_header*>(records + device * record_bytes());
  }
  MESHAX_HOST_DEVICE batch_header* from(index_t device) const {
    return to(device == plan.me ? device : plan.devices + device);
  }
  MESHAX_HOST_DEVICE static id_index* counts(batch_header* record) { return reinterpret_cast<id_index*>(record + 1); }

  MESHAX_HOST_DEVICE index_t pieces() const { return plan.devices * plan.slot_count; }
  MESHAX_HOST_DEVICE index_t sum_count() const { return lists * (pieces() + 1); }
  MESHAX_HOST_DEVICE index_t length(int which) const { return which < wire_starts ? plan.bins() : pieces(); }

  /// It has length(which) + 1 sums.
  MESHAX_HOST_DEVICE index_t* operator[](int which) const { return sums + which * (pieces() + 1); }
  MESHAX_HOST_DEVICE index_t total(int which) const { return (*this)[which][length(which)]; }

  MESHAX_HOST_DEVICE index_t elements_of(index_t slot, index_t count) const {
    return (count * plan.slots[slot].width + plan.piece_slack) & ~index_t{plan.piece_slack};
  }

  MESHAX_HOST_DEVICE index_t term(int which, index_t i) const {
    if (which == table_starts) return counts(from(i % plan.devices))[i / plan.devices];
    if (which < wire_starts) {
      const index_t slot = plan.slot_of(i);
      const index_t count = counts(to(slot < plan.sharded ? plan.ring[i / plan.sharded] : plan.me))[slot];
      return which == wanted_starts ? count : elements_of(slot, count);
    }
    const index_t sender = i / plan.slot_count;
    const index_t slot = i % plan.slot_count;
    const index_t count = counts(from(sender))[slot];
    if (which == wire_starts) return count;
    return sender == plan.me ? 0 : elements_of(slot, count);  // This device's own stay among the wanted.
  }

  /// Of the first row of one sender's keys of one table.
  MESHAX_HOST_DEVICE index_t place_of(index_t slot, index_t sender) const {
    if (sender == plan.me) return (*this)[wanted_places][plan.bin_of(slot, plan.position)];
    return total(wanted_places) + (*this)[wire_places][sender * plan.slot_count + slot];
  }

  /// A slot's arrivals, in the tables' order.
  MESHAX_HOST_DEVICE interval arrivals_of(index_t slot) const {
    return {(*this)[table_starts][slot * plan.devices], (*this)[table_starts][(slot + 1) * plan.devices]};
  }
};

}  // namespace meshax::detail
