#pragma once

// Embedding tables, collections of them, and their sparse optimisers.

#include <meshax/core/half.hpp>
#include <meshax/embedding/embedding_collection.hpp>
#include <meshax/embedding/embedding_table.hpp>
