#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/backend/gpu/graph/capture.hpp>
#include <meshax/backend/gpu/pinned_memory.hpp>
#include <meshax/backend/gpu/value_waits.hpp>
#include <meshax/backend/nccl/node_board.hpp>
#include <meshax/backend/nccl/stamp.hpp>

namespace meshax::detail {

/// What a post adds to its NCCL group, ahead of its data, and what its stream must wait for after that group.
struct stamping {
  std::vector<transfer> transfers;
  std::vector<awaited_value> values;
};

/// The stamps that one device has yet to send or to compare.
///
/// The stream itself waits for the right digests. So a wrong stamp stops it before any kernel has used the data or
/// passed it on to a device that could not tell, and the host can compare at its leisure.
///
/// The device's thread makes stamps. Any thread may call the functions from `check` on, which make no CUDA call.
class stamp_book {
 public:
  /// The device's GPU is current.
  explicit MESHAX_INLINE stamp_book(int self);
  stamp_book(const stamp_book&) = delete;
  stamp_book& operator=(const stamp_book&) = delete;

  /// What a graph of the caller's still uses stays allocated.
  MESHAX_INLINE ~stamp_book();

  /// For the next NCCL group. If that is being captured, `graph` is not null, and the stamps serve every launch.
  MESHAX_INLINE stamping open(const operation& op, const contacts& peers, const graph_life* graph);

  /// Once that group has been launched, and so its peers are connected.
  MESHAX_INLINE void note_launch(const contacts& peers);

  MESHAX_INLINE void note_graph_launch();

  const node_board::address& own_board() const { return board_.own(); }

  /// `mates` are the devices of this node, in order.
  MESHAX_INLINE void share_board(const node_board::address& other, const std::vector<int>& mates);

  /// After `withdraw`, the last stamps, for every peer that has had one. They say why the device has stopped.
  MESHAX_INLINE std::vector<transfer> open_farewell();

  /// Whether every peer has come as far as the farewell.
  MESHAX_INLINE bool farewell_is_answered();

  /// Tells the node how far this device came before it left. A slower peer may not have come to its stamps yet.
  MESHAX_INLINE void sign_off();

  /// Throws if a stamp that has arrived is not the right one.
  MESHAX_INLINE void check();

  /// For a device that is waiting. Also throws if one on its node is gone and owes it a stamp, or has failed in the
  /// middle of a transfer, or if they wait for each other in a circle.
  MESHAX_INLINE void check_stalled();

  /// Nothing if no stamp is due.
  MESHAX_INLINE std::optional<standing> where();

  /// Says that this one has failed so.
  MESHAX_INLINE void tell_node(std::string_view reason);

  /// After a failure, turns every stamp that has yet to be sent into a notice of it.
  MESHAX_INLINE void withdraw(std::string_view reason);

  /// After `withdraw`, ends the stream's waits. A stamp that arrives later begins one again. Says whether any had to.
  MESHAX_INLINE bool release_stream();

 private:
  struct expected {
    stamp* place;
    int peer;
    std::uint64_t digest;
    contact with;
    std::uint64_t sequence;

    bool is_due() const { return place->load_digest() == 0; }
  };

  struct told {
    stamp* place;
    int peer;
  };

  struct entry {
    std::string call;
    operation op{};
    std::vector<told> outgoing{};
    std::vector<expected> incoming{};
    graph_life graph{};
  };

  /// Allocating can wait for the stream, so it holds no lock meanwhile.
  MESHAX_INLINE void reserve(std::size_t count);

  // The rest runs under mutex_.

  MESHAX_INLINE stamp* take(const stamp& value);
  MESHAX_INLINE void give_back(const entry& done);
  MESHAX_INLINE void add(entry& to, int peer, const contact& with, const stamp& mine, std::vector<transfer>& transfers);

  /// The oldest post with a stamp that is due.
  MESHAX_INLINE std::deque<entry>::const_iterator first_stuck() const;
  MESHAX_INLINE standing standing_in(const std::deque<entry>::const_iterator& stuck) const;
  MESHAX_INLINE void check_mates_stay(std::string_view waiting);

  /// What the others are told. The first stays, so one that came from a peer is passed on as it is.
  MESHAX_INLINE const std::string& notice_of(std::string_view reason);

  /// Says whether any of its stamps has arrived.
  MESHAX_INLINE bool compare(const entry& posted);
  [[gnu::cold]] MESHAX_INLINE void complain(const entry& posted, const expected& wanted, const stamp& theirs);

  int self_;
  std::mutex mutex_;
  std::vector<pinned_memory> memory_;
  std::size_t capacity_ = 0;
  std::vector<stamp*> free_;
  std::deque<entry> posted_;  // in the stream's order
  std::list<entry> captured_;
  entry farewell_;
  contacts known_;                        // the directions in which each peer has had stamps
  std::map<int, message_counts> counts_;  // of the stamps outside graphs, by peer
  std::uint64_t graph_launches_ = 0;
  node_board board_;
  std::vector<int> mates_;
  std::string notice_;
  bool withdrawn_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/stamp_book.ipp>
#endif
