meshax_add_suite(xmap SOURCES programs.cpp collectives.cpp LABELS xmap)
