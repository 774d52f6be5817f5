#pragma once

// Checkpoints. Link meshax::checkpoint, which brings nlohmann/json and zstd, and zlib and c-blosc where it finds them.

#include <meshax/checkpoint/replica_slices.hpp>
#include <meshax/checkpoint/restore.hpp>
#include <meshax/checkpoint/restore_tree.hpp>
#include <meshax/checkpoint/safetensors/save_safetensors.hpp>
#include <meshax/checkpoint/save.hpp>
#include <meshax/checkpoint/series.hpp>
#include <meshax/checkpoint/table_item.hpp>
