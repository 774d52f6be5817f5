#pragma once

// The compiled mode. Define MESHAX_SEPARATE_COMPILATION in every file of a program, and include this header in one of
// them. Each MESHAX_COMPILE_ macro is 1 or 0, and says whether that file compiles that part of meshax.

#ifndef MESHAX_SEPARATE_COMPILATION
#error "meshax: implementation.hpp is for the compiled mode; define MESHAX_SEPARATE_COMPILATION in every file"
#endif

#ifndef MESHAX_COMPILE_BASE
#define MESHAX_COMPILE_BASE 1
#endif

#if !defined(MESHAX_COMPILE_GPU) && defined(__CUDACC__)
#define MESHAX_COMPILE_GPU 1
#endif

#if MESHAX_COMPILE_BASE
#include <meshax/array/impl/block_state.ipp>
#include <meshax/array/impl/block_use.ipp>
#include <meshax/array/impl/concatenate.ipp>
#include <meshax/array/impl/host_copy.ipp>
#include <meshax/array/impl/placement.ipp>
#include <meshax/array/impl/replica_check.ipp>
#include <meshax/array/impl/replica_claims.ipp>
#include <meshax/array/impl/shard.ipp>
#include <meshax/array/impl/sharded_array.ipp>
#include <meshax/array/impl/to_host.ipp>
#include <meshax/array/impl/visualize.ipp>
#include <meshax/backend/cpu/impl/cpu_backend.ipp>
#include <meshax/backend/cpu/impl/devices.ipp>
#include <meshax/backend/cpu/impl/executor.ipp>
#include <meshax/backend/cpu/impl/memory_pool.ipp>
#include <meshax/backend/in_process/impl/note_board.ipp>
#include <meshax/backend/in_process/impl/switchboard.ipp>
#include <meshax/backend/in_process/impl/thread_transport.ipp>
#include <meshax/collective/impl/all_gather.ipp>
#include <meshax/collective/impl/all_to_all.ipp>
#include <meshax/collective/impl/brief_call.ipp>
#include <meshax/collective/impl/collective_call.ipp>
#include <meshax/collective/impl/leaf_pack.ipp>
#include <meshax/collective/impl/pbroadcast.ipp>
#include <meshax/collective/impl/permutation.ipp>
#include <meshax/collective/impl/ppermute.ipp>
#include <meshax/collective/impl/pscan.ipp>
#include <meshax/collective/impl/psum.ipp>
#include <meshax/collective/impl/psum_scatter.ipp>
#include <meshax/collective/impl/reduce_parts.ipp>
#include <meshax/collective/impl/reshard.ipp>
#include <meshax/collective/impl/rounds.ipp>
#include <meshax/collective/impl/slice_stage.ipp>
#include <meshax/collective/impl/tree_call.ipp>
#include <meshax/core/impl/error.ipp>
#include <meshax/core/impl/footprint.ipp>
#include <meshax/core/impl/host_pages.ipp>
#include <meshax/core/impl/move_trail.ipp>
#include <meshax/core/impl/shape.ipp>
#include <meshax/core/impl/strided_copy.ipp>
#include <meshax/core/tree/impl/path.ipp>
#include <meshax/embedding/collection/cpu/impl/peer_tables.ipp>
#include <meshax/embedding/collection/impl/batch_state.ipp>
#include <meshax/embedding/collection/impl/plan.ipp>
#include <meshax/embedding/impl/optimizers.ipp>
#include <meshax/embedding/impl/records.ipp>
#include <meshax/embedding/impl/sparse_optimizer.ipp>
#include <meshax/embedding/table/impl/held_batches.ipp>
#include <meshax/embedding/table/impl/table_limits.ipp>
#include <meshax/lookup/cpu/impl/ids_by_key.ipp>
#include <meshax/lookup/impl/bag_offsets.ipp>
#include <meshax/lookup/impl/leg.ipp>
#include <meshax/lookup/impl/lookup_pipeline.ipp>
#include <meshax/lookup/impl/owners.ipp>
#include <meshax/lookup/impl/push_pipeline.ipp>
#include <meshax/lookup/impl/ring_state.ipp>
#include <meshax/lookup/impl/routing.ipp>
#include <meshax/lookup/impl/served_batch.ipp>
#include <meshax/lookup/impl/statistics.ipp>
#include <meshax/lookup/impl/strided_rows.ipp>
#include <meshax/lookup/impl/table_push.ipp>
#include <meshax/lookup/impl/table_room.ipp>
#include <meshax/lookup/impl/tick_plan.ipp>
#include <meshax/map/impl/batch_checks.ipp>
#include <meshax/map/impl/gpu_plan.ipp>
#include <meshax/map/impl/iota.ipp>
#include <meshax/map/impl/options.ipp>
#include <meshax/map/impl/output_list.ipp>
#include <meshax/map/impl/shard_map.ipp>
#include <meshax/map/impl/vmap.ipp>
#include <meshax/random/impl/key.ipp>
#include <meshax/ring/impl/counts.ipp>
#include <meshax/ring/impl/ragged_exchange.ipp>
#include <meshax/ring/impl/schedule.ipp>
#include <meshax/runtime/impl/allocator.ipp>
#include <meshax/runtime/impl/buffer.ipp>
#include <meshax/runtime/impl/cluster.ipp>
#include <meshax/runtime/impl/cores.ipp>
#include <meshax/runtime/impl/deadline.ipp>
#include <meshax/runtime/impl/device_context.ipp>
#include <meshax/runtime/impl/device_group.ipp>
#include <meshax/runtime/impl/device_threads.ipp>
#include <meshax/runtime/impl/disagreement.ipp>
#include <meshax/runtime/impl/exchange.ipp>
#include <meshax/runtime/impl/graph.ipp>
#include <meshax/runtime/impl/late_read.ipp>
#include <meshax/runtime/impl/later_rounds.ipp>
#include <meshax/runtime/impl/mesh.ipp>
#include <meshax/runtime/impl/progress_thread.ipp>
#include <meshax/runtime/impl/record_rounds.ipp>
#include <meshax/runtime/impl/replica_ledger.ipp>
#include <meshax/runtime/impl/transport.ipp>
#include <meshax/trace/impl/timeline.ipp>
#include <meshax/trace/impl/trace.ipp>
#include <meshax/trace/impl/trace_format.ipp>
#include <meshax/xmap/impl/exchanges.ipp>
#include <meshax/xmap/impl/schedule.ipp>
#include <meshax/xmap/impl/scope.ipp>
#endif

#if defined(MESHAX_COMPILE_GPU) && MESHAX_COMPILE_GPU
#include <meshax/backend/gpu/graph/impl/capture.ipp>
#include <meshax/backend/gpu/graph/impl/graph_memory.ipp>
#include <meshax/backend/gpu/graph/impl/postponed_cleanup.ipp>
#include <meshax/backend/gpu/graph/impl/recording.ipp>
#include <meshax/backend/gpu/impl/allocation_gate.ipp>
#include <meshax/backend/gpu/impl/census.ipp>
#include <meshax/backend/gpu/impl/copy_transport.ipp>
#include <meshax/backend/gpu/impl/event_timer.ipp>
#include <meshax/backend/gpu/impl/gpu_backend.ipp>
#include <meshax/backend/gpu/impl/gpu_cluster.ipp>
#include <meshax/backend/gpu/impl/gpu_memory.ipp>
#include <meshax/backend/gpu/impl/handles.ipp>
#include <meshax/backend/gpu/impl/ordered_memory.ipp>
#include <meshax/backend/gpu/impl/pinned_memory.ipp>
#include <meshax/backend/gpu/impl/pointer_checks.ipp>
#include <meshax/backend/gpu/impl/stream_pair.ipp>
#include <meshax/backend/gpu/impl/value_waits.ipp>
#include <meshax/backend/nccl/config.hpp>
#if MESHAX_HAS_NCCL
#include <meshax/backend/nccl/impl/closer.ipp>
#include <meshax/backend/nccl/impl/communicators.ipp>
#include <meshax/backend/nccl/impl/library.ipp>
#include <meshax/backend/nccl/impl/native_collectives.ipp>
#include <meshax/backend/nccl/impl/nccl_cluster.ipp>
#include <meshax/backend/nccl/impl/node_board.ipp>
#include <meshax/backend/nccl/impl/post_log.ipp>
#include <meshax/backend/nccl/impl/process_link.ipp>
#include <meshax/backend/nccl/impl/stall_guard.ipp>
#include <meshax/backend/nccl/impl/stamp.ipp>
#include <meshax/backend/nccl/impl/stamp_book.ipp>
#include <meshax/backend/nccl/impl/tally.ipp>
#include <meshax/backend/nccl/impl/thread_link.ipp>
#include <meshax/backend/nccl/impl/transport.ipp>
#endif
#endif

#if defined(MESHAX_COMPILE_MPI) && MESHAX_COMPILE_MPI
#include <meshax/backend/mpi/impl/devices.ipp>
#include <meshax/backend/mpi/impl/environment.ipp>
#include <meshax/backend/mpi/impl/inquiries.ipp>
#include <meshax/backend/mpi/impl/lookout.ipp>
#include <meshax/backend/mpi/impl/mailbox.ipp>
#include <meshax/backend/mpi/impl/message.ipp>
#include <meshax/backend/mpi/impl/notices.ipp>
#include <meshax/backend/mpi/impl/private_comm.ipp>
#include <meshax/backend/mpi/impl/roster.ipp>
#include <meshax/backend/mpi/impl/transport.ipp>
#endif

#if defined(MESHAX_COMPILE_CHECKPOINT) && MESHAX_COMPILE_CHECKPOINT
#include <meshax/checkpoint/impl/chain.ipp>
#include <meshax/checkpoint/impl/collection_item.ipp>
#include <meshax/checkpoint/impl/conversion.ipp>
#include <meshax/checkpoint/impl/delta_save.ipp>
#include <meshax/checkpoint/impl/device_numbers.ipp>
#include <meshax/checkpoint/impl/entry_exchange.ipp>
#include <meshax/checkpoint/impl/entry_stream.ipp>
#include <meshax/checkpoint/impl/file.ipp>
#include <meshax/checkpoint/impl/first_failure.ipp>
#include <meshax/checkpoint/impl/host_read.ipp>
#include <meshax/checkpoint/impl/item.ipp>
#include <meshax/checkpoint/impl/joint_save.ipp>
#include <meshax/checkpoint/impl/json.ipp>
#include <meshax/checkpoint/impl/key_ledger.ipp>
#include <meshax/checkpoint/impl/key_store.ipp>
#include <meshax/checkpoint/impl/limits.ipp>
#include <meshax/checkpoint/impl/manifest.ipp>
#include <meshax/checkpoint/impl/replica_slices.ipp>
#include <meshax/checkpoint/impl/restore.ipp>
#include <meshax/checkpoint/impl/restore_array.ipp>
#include <meshax/checkpoint/impl/restore_table.ipp>
#include <meshax/checkpoint/impl/save.ipp>
#include <meshax/checkpoint/impl/save_plan.ipp>
#include <meshax/checkpoint/impl/save_table.ipp>
#include <meshax/checkpoint/impl/save_task.ipp>
#include <meshax/checkpoint/impl/series.ipp>
#include <meshax/checkpoint/impl/series_lock.ipp>
#include <meshax/checkpoint/impl/series_steps.ipp>
#include <meshax/checkpoint/impl/shared_folder.ipp>
#include <meshax/checkpoint/impl/staging.ipp>
#include <meshax/checkpoint/impl/stored_folder.ipp>
#include <meshax/checkpoint/impl/stored_table.ipp>
#include <meshax/checkpoint/impl/stored_tree.ipp>
#include <meshax/checkpoint/impl/survey.ipp>
#include <meshax/checkpoint/impl/table_baseline.ipp>
#include <meshax/checkpoint/impl/table_check.ipp>
#include <meshax/checkpoint/impl/table_clocks.ipp>
#include <meshax/checkpoint/impl/table_fill.ipp>
#include <meshax/checkpoint/impl/table_item.ipp>
#include <meshax/checkpoint/impl/table_port.ipp>
#include <meshax/checkpoint/impl/table_sets.ipp>
#include <meshax/checkpoint/impl/tiles.ipp>
#include <meshax/checkpoint/impl/unheard_save.ipp>
#include <meshax/checkpoint/orbax/impl/ocdbt_record.ipp>
#include <meshax/checkpoint/orbax/impl/ocdbt_store.ipp>
#include <meshax/checkpoint/orbax/impl/ocdbt_tree.ipp>
#include <meshax/checkpoint/orbax/impl/orbax_catalog.ipp>
#include <meshax/checkpoint/orbax/impl/orbax_steps.ipp>
#include <meshax/checkpoint/orbax/impl/tree_metadata.ipp>
#include <meshax/checkpoint/safetensors/impl/header.ipp>
#include <meshax/checkpoint/safetensors/impl/safetensors_catalog.ipp>
#include <meshax/checkpoint/safetensors/impl/save_safetensors.ipp>
#include <meshax/checkpoint/zarr/impl/array_metadata.ipp>
#include <meshax/checkpoint/zarr/impl/array_metadata_v2.ipp>
#include <meshax/checkpoint/zarr/impl/array_reader.ipp>
#include <meshax/checkpoint/zarr/impl/array_writer.ipp>
#include <meshax/checkpoint/zarr/impl/cf_attributes.ipp>
#include <meshax/checkpoint/zarr/impl/chunk_checksums.ipp>
#include <meshax/checkpoint/zarr/impl/chunk_decoder.ipp>
#include <meshax/checkpoint/zarr/impl/chunk_encoder.ipp>
#include <meshax/checkpoint/zarr/impl/codec_list.ipp>
#include <meshax/checkpoint/zarr/impl/decompressor.ipp>
#include <meshax/checkpoint/zarr/impl/fill_value.ipp>
#include <meshax/checkpoint/zarr/impl/row_stream.ipp>
#include <meshax/checkpoint/zarr/impl/slab_placer.ipp>
#include <meshax/checkpoint/zarr/impl/stored_array.ipp>
#include <meshax/checkpoint/zarr/impl/zarr_catalog.ipp>
#endif
