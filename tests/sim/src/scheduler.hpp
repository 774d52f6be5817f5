#pragma once

// Runs stream work: as late as possible, on whichever host thread waits for it, in a seeded order.

#include "machine.hpp"

namespace sim::detail {

std::shared_ptr<stream> new_stream(context where, bool blocking);
/// The stream behind a handle; for the null handle, the null stream of the current GPU.
std::shared_ptr<stream> find_stream(cudaStream_t handle);

/// What the stream's next operation must follow, the null stream's implicit order included.
const work_set& stream_contents(stream& s);
void enqueue(stream& s, const char* name, std::function<progress(const operation&)> run, bool is_transfer = false);
/// All that the caller's process has enqueued on one GPU, or on all of them.
work_set process_work(int gpu = -1);

/// Advances one operation. False if none can advance.
bool step();
void shuffle_priorities();

/// Runs work until `done()`. False after a deadlock.
bool block_until(const std::function<bool()>& done);
/// Runs some work, maybe none, and says whether `done()`. Polling in a loop counts as waiting.
bool poll(const std::function<bool()>& done);

/// Waits for `work` without promising that to the caller, so later work is not ordered after it.
void drain(const work_set& work);
/// Waits for all the work of the caller's process, as an allocation or a module load may.
void synchronize_implicitly();
/// The same, and meanwhile the process's other threads cannot launch an NCCL kernel or a graph.
void synchronize_to_allocate();
bool may_launch(context where);
/// Waits for `work`, or polls it, on behalf of an API call that reports the errors of `gpu`.
void synchronize(work_set work, int gpu);
void query(const work_set& work, int gpu);

}  // namespace sim::detail
