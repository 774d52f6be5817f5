meshax_add_suite(xmap SOURCES programs.cpp collectives.cpp numbers.cpp LABELS xmap)
