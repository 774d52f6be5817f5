meshax_add_suite(collective SOURCES reductions.cpp movement.cpp disagreement.cpp composed.cpp)
