meshax_add_suite(collective
  SOURCES reductions.cpp operators.cpp movement.cpp disagreement.cpp composed.cpp rounds.cpp strided.cpp elements.cpp
  trees.cpp)
