#pragma once

#include <algorithm>
#include <cstring>

#include <meshax/backend/mpi/message.hpp>
#include <meshax/runtime/disagreement.hpp>

namespace meshax::detail {

bool described_calls::is_news(std::uint64_t call) {
  if (std::ranges::find(told_, call) != told_.end()) return false;
  told_[next_told_++ % kept] = call;
  return true;
}

void described_calls::hear(std::uint64_t call, std::string text) {
  if (heard_.size() < kept) heard_.emplace_back();
  heard_[next_heard_++ % kept] = {call, std::move(text)};
}

std::string described_calls::text_of(std::uint64_t call) const {
  const auto found = std::ranges::find_if(heard_, [call](const auto& each) { return each.first == call; });
  return found != heard_.end() ? found->second : "another call";
}

int mpi_message::seal(described_calls& calls) {
  const std::size_t inside = has_body() ? 0 : what.bytes;
  if (inside != 0) std::memcpy(enclosed(), what.data, inside);
  const std::size_t text_bytes =
      calls.is_news(call) ? to_string(op).copy(reinterpret_cast<char*>(enclosed() + inside), longest_text) : 0;
  const header head{call, what.bytes << 8 | text_bytes};
  std::memcpy(envelope(), &head, sizeof(head));
  return static_cast<int>(sizeof(head) + inside + text_bytes);
}

std::optional<std::string> mpi_message::open(described_calls& calls, int self) {
  header head{};
  std::memcpy(&head, envelope(), sizeof(head));
  const std::size_t bytes = head.lengths >> 8;
  if (const std::size_t text_bytes = head.lengths & longest_text; text_bytes != 0)
    calls.hear(head.call,
               {reinterpret_cast<const char*>(enclosed() + (bytes > most_enclosed ? 0 : bytes)), text_bytes});
  if (head.call == call && bytes == what.bytes) return std::nullopt;
  return disagreement_text({self, to_string(op).substr(0, longest_text), what.bytes, op.advice},
                           {what.peer, calls.text_of(head.call), bytes});
}

std::string mpi_message::waiting() const {
  return concat("waiting in ", op, what.sends ? " to send to device " : " to receive from device ", what.peer);
}

mpi_bytes::mpi_bytes(std::size_t bytes) : count_(bytes <= INT_MAX ? static_cast<int>(bytes) : 1) {
  if (bytes <= INT_MAX) return;
  constexpr std::size_t piece = std::size_t{1} << 30;
  std::array<MPI_Datatype, 2> types{MPI_BYTE, MPI_BYTE};
  const std::array counts{static_cast<int>(bytes / piece), static_cast<int>(bytes % piece)};
  const std::array starts{MPI_Aint{0}, static_cast<MPI_Aint>(bytes - bytes % piece)};
  check_mpi(MPI_Type_contiguous(piece, MPI_BYTE, types.data()), "MPI_Type_contiguous");
  const int status = MPI_Type_create_struct(2, counts.data(), starts.data(), types.data(), &type_);
  MPI_Type_free(types.data());
  check_mpi(status, "MPI_Type_create_struct");
  check_mpi(MPI_Type_commit(&type_), "MPI_Type_commit");
}

}  // namespace meshax::detail
