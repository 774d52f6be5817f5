meshax_add_suite(map SOURCES kinds.cpp arguments.cpp indices.cpp sharded.cpp element_types.cpp wrong_side.cpp
  overlaps.cpp replication.cpp alignments.cpp random.cpp trees.cpp)
